"""Gives a script its command line: argparse's defaults, with the large sizes made small."""

from __future__ import annotations

import argparse
from typing import Any

from ..protocol.rehearsals import Liberty
from ..sandbox import stubs
from .take import Current

#: The rows of a made-up batch. Batch normalisation needs two.
ROWS = 2
#: What a required text option is given. It most often names a file, which is then made up.
_REQUIRED_TEXT = "input.txt"
#: Smaller sizes cost little, and are often what the layers were written for.
_LARGE = 64


class Size(int):
    """An integer option that remembers its name, so that a loader can tell where its batch size came from."""

    option = ""


def install(current: Current) -> None:
    parse = argparse.ArgumentParser.parse_known_args

    def staged(parser: argparse.ArgumentParser, *arguments: Any, **options: Any) -> Any:
        required = [action for action in parser._actions if action.required]
        namespace, rest = parse(parser, *arguments, **options)
        stubs.announce("parse_args", (dict(vars(namespace)),), {})  # before an edited default is overridden
        for action in required:
            if getattr(namespace, action.dest, "") is None:
                setattr(namespace, action.dest, _made_up(action))
        for name, value in vars(namespace).items():
            setattr(namespace, name, _staged(current, name, value))
        current.take.options.update(vars(namespace))
        return namespace, rest

    argparse.ArgumentParser.parse_known_args = staged  # type: ignore[method-assign, assignment]


def _made_up(action: argparse.Action) -> Any:
    value: Any = _REQUIRED_TEXT
    if action.choices:
        value = next(iter(action.choices))
    elif action.type is int:
        value = ROWS
    elif action.type is float:
        value = 0.5
    return [value] if action.nargs == "+" else value


def _staged(current: Current, name: str, value: Any) -> Any:
    take = current.take
    for switch in take.staging.switches:
        if switch.name == name and switch.value is not None:
            return switch.value
        if switch.name == name and isinstance(value, bool):
            return not value
    if type(value) is not int:
        return value
    size = Size(value)
    if name in take.staging.batch_options:
        size = Size(ROWS)
    elif value >= _LARGE:  # all by one divisor, so that a mask stays smaller than its image
        size = Size(value // take.staging.divisor)
    if size != value:
        take.liberties.add(Liberty.OPTIONS_SHRUNK)
    size.option = name
    return size
