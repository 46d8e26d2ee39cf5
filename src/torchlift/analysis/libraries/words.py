"""A short way to write a set of names."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
