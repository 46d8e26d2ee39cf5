"""Which PyTorch a project was written for, by what it asks for, what it says and when it was last changed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from torchlift.analysis.project.files import Sources
from torchlift.analysis.project.python2.signs import needs_python3, signs_of_python2, suggests_python3
from torchlift.analysis.project.requirements import Version
from torchlift.source.git import run_git
from torchlift.source.lexing import occurs

#: The first version that had each spelling, how to show it, and how to find it.
_ARRIVALS: list[tuple[Version, str, str]] = [
    ((2, 0), "`torch.compile`", r"torch\.compile\b|torch\.func\b|weights_only"),
    ((1, 9), "`inference_mode`", r"inference_mode"),
    ((1, 8), "`rounding_mode`", r"rounding_mode"),
    ((1, 7), "`torch.linalg`", r"torch\.linalg\.|set_to_none|return_complex"),
    ((1, 6), "`torch.cuda.amp`", r"torch\.cuda\.amp|true_divide"),
    ((1, 2), "boolean tensors", r"\.bool\(\)|torch\.bool\b|BoolTensor|nn\.Transformer"),
    ((1, 1), "`torch.utils.tensorboard`", r"utils\.tensorboard|F\.one_hot"),
    ((0, 4), "`.item()`, `no_grad` or `torch.device`", r"\.item\(\)|no_grad|torch\.device\(|torch\.tensor\("),
    ((0, 2), "`keepdim` or `matmul`", r"keepdim\s*=|matmul\(|autograd\.grad\("),
]
#: The last version for which anyone wrote each.
_DEPARTURES: list[tuple[Version, str, str]] = [
    ((0, 3), "`volatile=`", r"\bvolatile\s*=(?!\s*False)"),
    ((0, 3), "`.data[0]` on a loss", r"(?i:loss|err|cost)\w*\.data\[0\]"),
    ((0, 4), "`volatile=`", r"\bvolatile\s*=(?!\s*False)"),
    ((0, 4), "`async=True`", r"\.cuda\([^()]*async\w*\s*="),
    ((1, 13), "`torch._six`", r"torch\._six"),
]
_RELEASES: dict[Version, date] = {
    (0, 1): date(2016, 8, 24),
    (0, 2): date(2017, 8, 6),
    (0, 3): date(2017, 12, 5),
    (0, 4): date(2018, 4, 24),
    (1, 0): date(2018, 12, 7),
    (1, 1): date(2019, 4, 30),
    (1, 2): date(2019, 8, 8),
    (1, 3): date(2019, 10, 10),
    (1, 4): date(2020, 1, 15),
    (1, 5): date(2020, 4, 21),
    (1, 6): date(2020, 7, 28),
    (1, 7): date(2020, 10, 27),
    (1, 8): date(2021, 3, 4),
    (1, 9): date(2021, 6, 15),
    (1, 10): date(2021, 10, 21),
    (1, 11): date(2022, 3, 10),
    (1, 12): date(2022, 6, 28),
    (1, 13): date(2022, 10, 28),
}
_LAST_FOR_PYTHON2 = (1, 4)
#: A later commit says nothing: the checkout may have been made that day.
_SECOND_MAJOR_RELEASE = date(2023, 3, 15)


@dataclass(frozen=True)
class Dating:
    #: The latest that the evidence allows.
    version: Version
    evidence: str


def date_project(sources: Sources) -> Dating | None:
    """None where nothing shows the project to be old. Evidence that a later spelling contradicts does not count."""
    floor = next((version for version, _ in _spellings(sources, _ARRIVALS)), (0, 1))
    bounds = [Dating(version, f"it has {shown}") for version, shown in _spellings(sources, _DEPARTURES)]
    if sources.required_torch:
        bounds.insert(0, Dating(sources.required_torch, "its requirements or its README name that version"))
    bounds += _by_last_commit(sources)
    bounds += _by_python(sources)
    return min((each for each in bounds if each.version >= floor), key=lambda each: each.version, default=None)


def _spellings(sources: Sources, table: list[tuple[Version, str, str]]) -> Iterator[tuple[Version, str]]:
    paths = sorted(sources.paths)
    for version, shown, pattern in table:
        if path := next((each for each in paths if occurs(pattern, sources.text(each))), None):
            yield version, f"{shown} in {path.relative_to(sources.root).as_posix()}"


def _by_python(sources: Sources) -> Iterator[Dating]:
    """A Python 3 project may hold an old script, so no file may need Python 3."""
    texts = {path: sources.text(path) for path in sorted(sources.paths)}
    old = (path for path, text in texts.items() if "import torch" in text and signs_of_python2(text).has_old_syntax)
    path = next(old, None)
    if path and not any(needs_python3(text) or suggests_python3(text) for text in texts.values()):
        yield Dating(_LAST_FOR_PYTHON2, f"{path.relative_to(sources.root).as_posix()} is Python 2")


def _by_last_commit(sources: Sources) -> Iterator[Dating]:
    output = run_git(sources.root, "log", "-1", "--format=%cs", "--", ".") or b""
    if not output[:4].isdigit():
        return
    day = date.fromisoformat(output.decode().strip())
    released = [version for version, since in _RELEASES.items() if since <= day]
    if released and day < _SECOND_MAJOR_RELEASE:
        yield Dating(max(released), f"its last commit is of {day}")
