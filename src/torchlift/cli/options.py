"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from torchlift.errors import UsageError
from torchlift.rewrite.registry import installed_rules
from torchlift.source.roots import real
from torchlift.workspace import default_jobs

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[F], F]


def _names(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name for value in values for name in value.replace(",", " ").split()]


def complete_rule_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """Completes the last of a list of names."""
    earlier, comma, start = typed.rpartition(",")
    try:
        names = {name for each in installed_rules() for name in (each.name, each.family)}
    except UsageError:  # running the command will name the broken package
        return []
    return [earlier + comma + name for name in sorted(names) if name.startswith(start)]


def _rule_names(flag: str, help: str) -> Decorator[Any]:
    return click.option(
        flag, multiple=True, callback=_names, shell_complete=complete_rule_names, metavar="NAMES", help=help
    )


def _report_path(_context: click.Context, _parameter: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Checked first, so that a long run does not end in a report that cannot be saved."""
    for path in paths:
        if path.suffix not in (".json", ".html"):
            raise click.BadParameter(f"{path} must end in .json or .html")
        if not real(path).parent.is_dir():
            raise click.BadParameter(f"the folder {path.parent} does not exist")
    return paths


def wants_page(reports: tuple[Path, ...]) -> bool:
    return any(path.suffix == ".html" for path in reports)


def _together(*decorators: Decorator[Any]) -> Decorator[F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


jobs: Decorator[Any] = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1),
    default=default_jobs,
    metavar="N",
    help="Processes to use. [default: all cores]",
)
verbose: Decorator[Any] = click.option("--verbose", "-v", is_flag=True, help="List everything, not only a screenful.")
selection: Decorator[Any] = _together(
    click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False)),
    _rule_names("--select", "Use only these rules or families."),
    _rule_names("--ignore", "Leave these rules or families out."),
    click.option(
        "--from-torch", metavar="VERSION", help="The PyTorch that the code was written for, whose defaults it meant."
    ),
    click.option(
        "--target-torch", metavar="VERSION", help="The PyTorch that the result is to run on. [default: the one here]"
    ),
    jobs,
)
inputs: Decorator[Any] = _together(
    click.option(
        "--stdin-filename",
        type=click.Path(path_type=Path, dir_okay=False, readable=False),
        metavar="FILE",
        help="Read standard input as this file of its project.",
    ),
    click.option("--force-exclude", is_flag=True, help="Honour `exclude` for files that are named directly, too."),
)
writing: Decorator[Any] = _together(
    click.option("--repair", is_flag=True, help="Also make repairs, which change results on purpose."),
    click.option("--diff", is_flag=True, help="Write nothing; print a diff for `git apply`."),
    verbose,
)
# `fix` has no cache; a script that gives every command this flag still works.
changing: Decorator[Any] = _together(click.option("--no-cache", is_flag=True, hidden=True, expose_value=False), writing)


def compiling(help: str) -> Decorator[Any]:
    return click.option("--compile", "compiles", is_flag=True, help=help)


class _Devices(click.Choice):  # type: ignore[type-arg]
    """A backend from outside torch has a name of its own, and only torch can say whether it is there."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if str(value).isidentifier() else super().convert(value, param, ctx)


device: Decorator[Any] = click.option(
    "--device",
    type=_Devices(["auto", "cpu", "cuda", "mps", "xpu"]),
    default="auto",
    help="Where to run. [default: auto]",
)
python: Decorator[Any] = click.option(
    "--python", metavar="EXE", help="Run in this interpreter, not in torchlift's own."
)
verifying: Decorator[Any] = _together(
    click.option(
        "--run", "commands", multiple=True, metavar="COMMAND", help="Your program. It runs in a copy of the project."
    ),
    click.option(
        "--examples",
        type=click.Path(path_type=Path, exists=True, dir_okay=False),
        metavar="FILE",
        help="A script of example calls. [default: torchlift_examples.py, if there is one]",
    ),
    python,
    click.option("--old-python", metavar="EXE", help="Run the original in this interpreter, with its old PyTorch."),
    device,
    click.option(
        "--backend",
        metavar="NAME",
        help="For torch.compile. [default: inductor on a GPU and for timing, else aot_eager]",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(1),
        default=60,
        metavar="SECONDS",
        help="Limit for each step of verifying a function, and for a run of the program. [default: 60]",
    ),
    click.option(
        "--no-cache",
        "caches",
        is_flag=True,
        callback=lambda _context, _parameter, given: not given,
        help="Run everything again, and keep no verdict for later.",
    ),
)
running: Decorator[Any] = _together(
    verifying,
    click.option(
        "--steps",
        type=click.IntRange(1),
        metavar="N",
        help="Stop the program after N training steps. [default: at its end, or after --timeout and 20 steps]",
    ),
    click.option("--trust-checkpoints", is_flag=True, help="Let the program load checkpoints that can run code."),
    click.option(
        "--report",
        "reports",
        multiple=True,
        type=click.Path(path_type=Path, dir_okay=False),
        callback=_report_path,
        metavar="FILE",
        help="Also save the full result, as .json or as one .html page.",
    ),
)
