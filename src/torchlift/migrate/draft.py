"""The project with one choice of fixes made."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.python2.runnable import WithNewSyntax
from torchlift.migrate.briefing import function_of, new_texts, repairs_among
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.source.parsing import conversion_behind
from torchlift.source.tracking import nearest_line
from torchlift.verify import Comparison, FunctionKey, Progress, Unit, Verifier, no_progress
from torchlift.workspace import Workspace


@dataclass(frozen=True)
class Draft:
    workspace: Workspace
    #: Shared by all drafts, so that the original is analysed once.
    original: Inference
    policy: Policy
    files: dict[Path, FileResult]
    #: The original with each set of fixes for Python 2. Also shared.
    _baselines: dict[frozenset[Key], Inference] = field(default_factory=dict)

    @property
    def project(self) -> Project:
        return Project(self.workspace.sources, new_texts(self.files))

    @property
    def fixes(self) -> list[Diagnostic]:
        return [fix for file in self.files.values() for fix in file.applied]

    def function_of(self, fix: Diagnostic) -> FunctionKey:
        return function_of(fix, self.original.project)

    @classmethod
    def of(cls, workspace: Workspace, policy: Policy, jobs: int) -> Draft:
        """From all that runs have shown so far."""
        return cls(workspace, Inference(Project(workspace.sources)), policy, workspace.rewrite(policy, jobs))

    def with_only(self, fixes: Collection[Diagnostic]) -> Draft:
        """And the other fixes of their groups."""
        groups = {fix.group for fix in fixes if fix.group}
        keys = {fix.key for fix in (*fixes, *(each for each in self.fixes if each.group in groups))}
        policy = Policy(granted=frozenset(keys))
        paths = sorted({path for path, *_ in keys})
        return replace(self, policy=policy, files=rewrite(self.original.project, paths, self.workspace.rules, policy))

    def under(self, policy: Policy, paths: Collection[Path]) -> Draft:
        """With these files rewritten again, and those whose evidence they share."""
        busy = (path for path, file in self.files.items() if file.is_changed or file.remaining or path in paths)
        again = [path for path in busy if not self.workspace.sources.neighbourhood(path).isdisjoint(paths)]
        files = rewrite(self.original.project, again, self.workspace.rules, policy, new_texts(self.files))
        return replace(self, policy=policy, files=self.files | files)

    def granting(self, fixes: Collection[Diagnostic]) -> Draft:
        granted = self.policy.granted | {fix.key for fix in fixes}
        return self.under(replace(self.policy, granted=granted), {fix.path for fix in fixes})

    def without(self, fixes: Collection[Diagnostic]) -> Draft:
        return self.under(self._denying(fixes), {fix.path for fix in fixes})

    def project_without(self, fix: Diagnostic, unneeded: set[str]) -> Project:
        """And without those that make the same setting, or are of its group."""
        same_setting = [each for each in self.files[fix.path].applied if fix.setting and each.setting == fix.setting]
        same_group = [each for each in self.files[fix.path].applied if fix.group and each.group == fix.group]
        return self.sketch_without([fix, *same_setting, *same_group], fix.path, unneeded).project

    def sketch_without(self, fixes: Collection[Diagnostic], path: Path, unneeded: set[str]) -> Draft:
        """For one question about one file, in which the `unneeded` definitions get no fixes at all."""
        policy, texts = self._denying(fixes), new_texts(self.files)
        undone = rewrite(self.original.project, [path], self.workspace.rules, policy, texts, unneeded)
        return replace(self, policy=policy, files=self.files | undone)

    def _denying(self, fixes: Iterable[Diagnostic]) -> Policy:
        return replace(self.policy, denied=self.policy.denied | {fix.key for fix in fixes})

    def comparison(self, verifier: Verifier, progress: Progress = no_progress) -> Comparison:
        return verifier.between(self.baseline, self.project, repairs_among(map(self.in_baseline, self.fixes)), progress)

    @cached_property
    def baseline(self) -> Inference:
        """What the functions are compared with: the original, as Python 3."""
        fixes = [fix for fix in self.fixes if fix.is_for_python2]
        modules = (self.original.project.module(path) for path, file in self.files.items() if file.is_changed)
        if not fixes and not any(module and conversion_behind(module.tree) for module in modules):
            return self.original
        keys = frozenset(fix.key for fix in fixes)
        if keys not in self._baselines:
            self._baselines[keys] = Inference(WithNewSyntax(self.with_only(fixes).project))
        return self._baselines[keys]

    def in_baseline(self, fix: Diagnostic) -> Diagnostic:
        """With the line that its code has there."""
        if self.baseline is self.original:
            return fix
        old, new = self.original.project.text(fix.path), self.baseline.project.load(fix.path).text
        return replace(fix, origin=(nearest_line(fix.origin[0], old, new), fix.origin[1]))

    def units(self, comparison: Comparison, paths: Iterable[Path]) -> list[Unit]:
        """The changed functions, and those that a new fake kernel or setting is for. Kernels are never called."""
        changed = [path for path in paths if self.files[path].is_changed]
        units = {(unit.path, unit.name): unit for unit in comparison.changed(changed, in_both=True)}
        for fix in (each for path in changed for each in self.files[path].applied if each.operator or each.setting):
            if whole := comparison.whole(self.function_of(fix)):
                units.setdefault(self.function_of(fix), whole)
        return list(units.values())
