"""Stand-ins for packages that are missing. They can be passed around, but not computed with."""

from __future__ import annotations

import inspect
from typing import Any, Callable, NoReturn

from ..protocol.failures import Cause, Failure
from .failures import Reported

#: Told of each call to a stub, or to `print`: what is called, its arguments and its options.
listeners: list[Callable[[str, Any, Any], None]] = []
#: Told the same of each call to a stub. One that gives anything but None has answered in its place.
understudies: list[Callable[[str, Any, Any], Any]] = []


class StubReached(Reported, Exception):
    """A result would have depended on a stand-in."""


class _StubBase:
    def __init__(self, *_: Any, **__: Any) -> None:
        pass


class Stub:
    """Keeps what is stored in it, so that a configuration object from a missing package still works."""

    def __init__(self, name: str, reason: Failure, arguments: tuple[Any, ...] = ()) -> None:
        """`arguments` are those of the call that gave it."""
        self.__dict__.update(_name=name, _reason=reason, _arguments=arguments)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.__dict__.setdefault(name, Stub(f"{self._name}.{name}", self._reason))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        first = arguments[0] if arguments else None
        is_decorating = len(arguments) == 1 and (inspect.isfunction(first) or inspect.isclass(first))
        if is_decorating or (self._name.endswith("tqdm") and first is not None):
            return first
        announce(self._name, arguments, options)
        for understudy in understudies:
            answer = understudy(self._name, arguments, options)
            if answer is not None:
                return answer
        result = Stub(f"{self._name}()", self._reason, (*arguments, *options.values()))
        if self._name.lower().endswith(("dict", "node", "munch", "bunch")):
            for key, value in dict(first if isinstance(first, dict) else {}, **options).items():
                result[key] = self(value) if isinstance(value, dict) else value
        return result

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, str(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__dict__[str(key)] = value

    def __enter__(self) -> Stub:
        return self

    def __exit__(self, *_: Any) -> None:
        pass

    def __mro_entries__(self, _: Any) -> tuple[type]:
        return (type("Missing", (_StubBase,), {}),)

    def refuse(self, *_: Any) -> NoReturn:
        raise StubReached(Failure(Cause.STAND_IN, self._name, because=self._reason))


for _operation in "bool int float index len iter contains neg lt le gt ge eq ne array fspath format".split():
    setattr(Stub, f"__{_operation}__", Stub.refuse)
for _operation in "add sub mul truediv floordiv mod pow matmul".split():
    setattr(Stub, f"__{_operation}__", Stub.refuse)
    setattr(Stub, f"__r{_operation}__", Stub.refuse)


def announce(name: str, arguments: Any, options: Any) -> None:
    for listener in listeners:
        listener(name, arguments, options)
