"""Finds the fewest fixes to leave out for a function, or the program, to agree again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.migrate.draft import Draft
from torchlift.migrate.results import HeldBack, RolledBack
from torchlift.rewrite.results import Diagnostic
from torchlift.verify import Extent, FunctionKey, FunctionResult, Verdict, Verifier


def to_blame(verifier: Verifier, draft: Draft, results: list[FunctionResult]) -> list[HeldBack]:
    differing = {each.key: each for each in results if _is_our_doing(each)}
    # A function that differs may only be calling one that does, so those that call no such other go first.
    innermost = [each for key, each in differing.items() if not (each.reached - {key}) & differing.keys()]
    chosen = innermost or list(differing.values())[:1]
    return [HeldBack(fix, RolledBack(each)) for each in chosen for fix in _Inquiry(verifier, draft, each).culprits()]


def fewest(
    suspects: Sequence[Diagnostic],
    differs_without: Callable[[Sequence[Diagnostic]], bool],
    also_out: Sequence[Diagnostic] = (),
) -> list[Diagnostic]:
    """Of the suspects, those to leave out beside `also_out` for the difference to go."""
    if len(suspects) < 2:
        return list(suspects)
    halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    for half in halves:
        if not differs_without([*also_out, *half]):
            return fewest(half, differs_without, also_out)
    first = fewest(halves[0], differs_without, [*also_out, *halves[1]])
    return first + fewest(halves[1], differs_without, [*also_out, *first])


class _Inquiry:
    def __init__(self, verifier: Verifier, draft: Draft, result: FunctionResult) -> None:
        self.verifier, self.draft, self.result = verifier, draft, result

    def culprits(self) -> list[Diagnostic]:
        """Among the function's own fixes; else those of what it ran; else all those in the same files."""
        files, result = self.draft.files, self.result
        keys = {result.key, *result.reached}
        nearby = [fix for path in sorted({path for path, _ in keys} & files.keys()) for fix in files[path].applied]
        nearby = [fix for fix in nearby if not fix.is_for_python2]
        own, reached = self._within(nearby, {result.key}), self._within(nearby, keys)
        cures = (circle for circle in (own, reached, nearby) if not self._differs_without(circle))
        in_file = [fix for fix in nearby if fix.path == result.path]
        return fewest(next(cures, own or in_file), self._differs_without)

    def _within(self, fixes: list[Diagnostic], functions: set[FunctionKey]) -> list[Diagnostic]:
        return [fix for fix in fixes if self.draft.function_of(fix) in functions]

    def _without(self, fixes: Sequence[Diagnostic]) -> Draft:
        """Rewriting all of a long file for each step would take longer than all the runs."""
        path, unneeded = self.result.path, self.result.unneeded
        is_alone = self.draft.workspace.sources.neighbourhood(path) <= {path}
        if is_alone and unneeded and not any(fix.is_for_python2 for fix in self.draft.files[path].applied):
            return self.draft.sketch_without(fixes, path, unneeded)
        return self.draft.without(fixes)

    def _differs_without(self, fixes: Sequence[Diagnostic]) -> bool:
        result, draft = self.result, self._without(fixes)
        comparison = draft.comparison(self.verifier)
        units = [unit for unit in draft.units(comparison, [result.path]) if unit.name == result.name]
        if not units and result.extent is Extent.FUNCTION:  # its text is as it was, but not what it calls
            whole = comparison.script(result.path) if result.name == TOP_LEVEL else comparison.whole(result.key)
            units = [whole] if whole else []
        results = comparison.compare(units)
        comparison.check_added_imports([result.path], results)
        return any(_is_our_doing(each) for each in results if each.key == result.key)


def _is_our_doing(result: FunctionResult) -> bool:
    return result.verdict is Verdict.DIFFERS and not result.is_inherited
