"""`[tool.torchlift]` in `pyproject.toml`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchlift.errors import UsageError
from torchlift.rewrite.registry import suggestion
from torchlift.source.patterns import Patterns
from torchlift.source.toml import parse_toml

CONFIG_FORMAT = 1
_LISTS = ("select", "ignore", "exclude")
_KEYS = (*_LISTS, "from-torch", "target-torch")


@dataclass(frozen=True)
class Config:
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    #: Patterns as in `.gitignore`, relative to the project root.
    exclude: tuple[str, ...] = ()
    from_torch: str | None = None
    target_torch: str | None = None


class _Number(float):
    """A number with a point, and how it was written."""

    def __init__(self, text: str) -> None:
        self.text = text


def load_config(root: Path) -> Config:
    path = root / "pyproject.toml"
    table = _read_table(path)
    if table.pop("version", CONFIG_FORMAT) != CONFIG_FORMAT:
        raise UsageError(f"{path}: this torchlift reads version {CONFIG_FORMAT} of [tool.torchlift]; upgrade torchlift")
    version = _from_torch(path, table.pop("from-torch", None))
    target = table.pop("target-torch", None)
    if not isinstance(target, str | None):
        raise UsageError(f'{path}: put target-torch in quotes, as in "2.10"; as a number, that would be 2.1')
    for key, value in table.items():
        if key not in _LISTS:
            raise UsageError(f"{path}: [tool.torchlift] has no key {key!r}{suggestion(key, _KEYS)}")
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise UsageError(f"{path}: {key} in [tool.torchlift] must be a list of strings")
    lists = {key: tuple(value) for key, value in table.items()}
    return Config(**lists, from_torch=version, target_torch=target)


def excludes_of(roots: Iterable[Path]) -> list[Patterns]:
    """The `exclude` of each of these projects that has one."""
    configs = {root: load_config(root) for root in roots}
    return [Patterns(root, config.exclude) for root, config in configs.items() if config.exclude]


def _from_torch(path: Path, value: object) -> str | None:
    """A number is read only where TOML keeps its text: to every other tool, 1.10 is 1.1."""
    if isinstance(value, _Number) and str(value) != value.text:
        raise UsageError(f'{path}: put from-torch in quotes, as in "{value.text}"; as a number, that would be {value}')
    return None if value is None else str(value)


def _read_table(path: Path) -> dict[str, Any]:
    """Empty where there is no such file or table."""
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    if "torchlift" not in text:
        return {}
    try:
        tools = parse_toml(text, _Number).get("tool")
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    table = tools.get("torchlift", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.torchlift must be a table")
    return table
