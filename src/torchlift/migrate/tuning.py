"""Makes the program's step compile well, and keeps of the changes for the compiler only those that pay."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

from torchlift.analysis.project.files import Project
from torchlift.migrate.blame import fewest
from torchlift.migrate.draft import Draft
from torchlift.migrate.results import HeldBack, SpoiltStep
from torchlift.rewrite.results import Diagnostic, Key
from torchlift.rewrite.rules import Proof
from torchlift.source.tracking import follow_line
from torchlift.verify import (
    Compiling,
    FunctionKey,
    NoGain,
    Profile,
    ProgramRun,
    Progress,
    Race,
    SpeedResult,
    Step,
    Unmeasured,
    Verifier,
)


class Tuner:
    """The rules offer *levers*, such as settings and fences, and the lines that compile. Only a run shows their worth.

    Drafts come without either, since they are nothing that verifying a function could judge.
    """

    def __init__(self, verifier: Verifier, original: Project, progress: Progress) -> None:
        self._trial, self._original = verifier.step_trial(progress), original
        self._step: Step | None = None
        self._starts_from_repairs = False
        self._unmeasured: Unmeasured | None = None
        #: None until they have been chosen.
        self._levers: list[Diagnostic] | None = None
        #: The levers that saved graphs, and then did not pay.
        self.dropped: dict[Key, HeldBack] = {}
        #: The last draft that `_plain` was asked about, and its answer.
        self._last_plain: tuple[Draft, Draft] | None = None

    def find_step(self) -> None:
        """Before any rule runs, as rules treat all that the step reaches as compiled."""
        if self._trial.can_measure:
            self._step = self._trial.find(self._original)

    def settle(self, draft: Draft, run: ProgramRun) -> bool:
        """Given a plain run of the draft. True if that has only now made it possible to find the step."""
        self._unmeasured = None
        if not self._trial.can_measure:
            self._unmeasured = Unmeasured.TORCH_TOO_OLD
        elif run.cuda:
            self._unmeasured = Unmeasured.NEEDS_GPU
        elif self._step is None and run.has_run and run.steps and not self._starts_from_repairs:
            self._starts_from_repairs, self._step = True, self._trial.find(draft.project)
            return True
        elif self._step is None or not run.has_run:
            self._unmeasured = Unmeasured.DOES_NOT_TRAIN
        elif not self._step.is_compiled_by_program and not _lines(draft):
            self._unmeasured = Unmeasured.NO_STEP
        return False

    def can_confirm(self, fix: Diagnostic, draft: Draft) -> bool:
        """A guard that leaves eager runs alone needs no run of its function: it stays only if the step needs it."""
        return fix.for_graph and fix.needs is Proof.STATEMENTS and self._is_in_step(fix, draft)

    def doubts(self, draft: Draft, without_gain: list[HeldBack]) -> list[HeldBack]:
        """`without_gain` are the fixes that removed no break from their own functions. The step may need them."""
        if self._unmeasured:
            return without_gain
        hidden = [each for each in without_gain if _may_be_hidden(each) and self._is_in_step(each.diagnostic, draft)]
        certain = [each for each in without_gain if each not in hidden]
        return certain or self._spoiling(draft) or self._needless(draft, hidden) or self._slowing(draft)

    def finish(self, draft: Draft) -> tuple[Draft, SpeedResult | Unmeasured]:
        """With the levers, and the lines that compile if those pay."""
        if self._unmeasured or self._step is None:
            return draft, self._unmeasured or Unmeasured.DOES_NOT_TRAIN
        levers = self._chosen(draft)
        race = self._race(draft, levers)
        if self._step.is_compiled_by_program:
            compiling = Compiling.ALREADY
        else:
            compiling = Compiling.ADDED if race.compiling_pays else Compiling.NOT_ADDED
        final = draft.granting([*levers, *(_lines(draft) if compiling is Compiling.ADDED else [])])
        return final, SpeedResult(
            self._trial.backend, race, compiling, self._starts_from_repairs, self._step.calls_left_out
        )

    def _spoiling(self, draft: Draft) -> list[HeldBack]:
        """The rewrites with which the compiled step raises, or trains otherwise."""
        suspects, profile = self._rewrites(draft), self._count(draft, [])
        if profile.works or not suspects or not self._count(draft.without(suspects), []).works:
            return []
        culprits = fewest(suspects, lambda fixes: not self._count(draft.without(fixes), []).works)
        return [HeldBack(fix, SpoiltStep(profile)) for fix in culprits]

    def _needless(self, draft: Draft, doubted: list[HeldBack]) -> list[HeldBack]:
        """Leaves them all out, and takes back those at whose lines the step then breaks, until it is as good."""
        levers = self._chosen(draft)
        best = self._count(draft, levers)
        while doubted:
            profile = self._count(draft.without([each.diagnostic for each in doubted]), levers)
            if not best.improves_on(profile):
                break
            needed = [each for each in doubted if self._is_hitched(each.diagnostic, profile)]
            doubted = [each for each in doubted if each not in needed] if needed else []
        return doubted

    def _slowing(self, draft: Draft) -> list[HeldBack]:
        """Levers that do not pay are dropped here; rewrites are handed back."""
        while (race := self._race(draft, levers := self._chosen(draft))).is_setback:

            def is_setback_without(fixes: Sequence[Diagnostic]) -> bool:
                return self._race(draft.without(fixes), [each for each in levers if each not in fixes]).is_setback

            rewrites = self._rewrites(draft)
            circles = (each for each in (levers, [*levers, *rewrites]) if each and not is_setback_without(each))
            culprits = fewest(next(circles, []), is_setback_without)
            held = {fix.key: HeldBack(fix, SpoiltStep(race.after.profile, race)) for fix in culprits}
            self.dropped |= {fix.key: held.pop(fix.key) for fix in culprits if fix in levers}
            if not culprits:
                break
            self._levers = None  # the others were chosen beside these, and the breaks that come back have their own
            if held:
                return list(held.values())
        return []

    def _chosen(self, draft: Draft) -> list[Diagnostic]:
        """Goes round until no lever gains anything, since each may uncover a break that another removes."""
        if self._levers is not None:
            return self._levers
        chosen: list[Diagnostic] = []
        best = self._count(draft, chosen)
        tried: set[frozenset[Key]] = set()
        hitched = set(best.functions)
        while True:
            offered = self._offered(draft, chosen, hitched)
            choices = ([*chosen, *more] for more in self._in_order(draft, offered))
            choice = next((each for each in choices if _keys(each) not in tried), None)
            if choice is None:
                self._levers = self._still_needed(draft, chosen)
                return self._levers
            tried.add(_keys(choice))
            profile = self._count(draft, choice)
            if profile.improves_on(best) and not profile.only_delays(best):
                chosen, best, hitched = choice, profile, set()
            hitched |= profile.functions

    def _still_needed(self, draft: Draft, chosen: list[Diagnostic]) -> list[Diagnostic]:
        """A later lever may have made an earlier one needless, or a burden."""
        for lever in chosen[:-1]:
            rest = [each for each in chosen if each is not lever]
            if not self._count(draft, chosen).improves_on(self._count(draft, rest)):
                chosen = rest
        return chosen

    def _offered(self, draft: Draft, chosen: list[Diagnostic], hitched: set[FunctionKey]) -> list[Diagnostic]:
        """For those functions, and for the loop around the step. Each setting comes from one file only."""
        offered: dict[object, Diagnostic] = {}
        used = [*draft.fixes, *chosen, *(each.diagnostic for each in self.dropped.values())]
        known = {each.setting or each.key for each in used}
        for each in _levers(draft) if hitched else ():
            is_wanted = draft.function_of(each) in hitched or self._is_in_loop(each, draft)
            if is_wanted and (each.setting or each.key) not in known:
                offered.setdefault(each.setting or each.key, each)
        return list(offered.values())

    def _in_order(self, draft: Draft, offered: list[Diagnostic]) -> list[Sequence[Diagnostic]]:
        """What changes the step's arguments, then settings, and fences last: those hide what is behind them."""
        settings = [each for each in offered if each.setting]
        in_loop = [each for each in offered if self._is_in_loop(each, draft)]
        others = [each for each in offered if each not in (*settings, *in_loop)]
        return [*zip([*in_loop, *settings]), *combinations(settings, 2), *zip(others)]

    def _is_in_loop(self, lever: Diagnostic, draft: Draft) -> bool:
        return not lever.setting and not self._is_in_step(lever, draft)

    def _count(self, draft: Draft, levers: Collection[Diagnostic]) -> Profile:
        return self._trial.count(draft.granting([*levers, *_lines(draft)]).project, self._plain(draft).project)

    def _race(self, draft: Draft, levers: Collection[Diagnostic]) -> Race:
        plain, lines = self._plain(draft), _lines(draft)
        before = plain.granting(lines) if self._starts_from_repairs else draft.with_only(lines)
        return self._trial.race(before.project, draft.granting([*levers, *lines]).project, plain.project)

    def _plain(self, draft: Draft) -> Draft:
        """Without the rewrites that are only for the compiler."""
        if self._last_plain is None or self._last_plain[0] is not draft:
            groups = draft.policy.denied_groups | {fix.group for fix in draft.fixes if fix.for_graph and fix.group}
            policy = replace(draft.policy, for_graph=False, denied_groups=groups)
            self._last_plain = draft, draft.under(policy, draft.files)
        return self._last_plain[1]

    def _rewrites(self, draft: Draft) -> list[Diagnostic]:
        return [fix for fix in draft.fixes if fix.for_graph and (fix.setting or self._is_in_step(fix, draft))]

    def _is_in_step(self, fix: Diagnostic, draft: Draft) -> bool:
        return draft.function_of(fix) in draft.workspace.sources.observed.compiler.traced

    def _is_hitched(self, fix: Diagnostic, profile: Profile) -> bool:
        texts = self._original.text(fix.path), profile.project.text(fix.path)
        own = range(fix.origin[0], fix.origin[0] + fix.end[0] - fix.start[0] + 1)
        return any((fix.path, now) in profile.lines for line in own for now in follow_line(line, *texts))


def untried_settings(draft: Draft) -> list[Diagnostic]:
    """Without a program, a setting is judged as any fix for the compiler is: by the function that it is for."""
    tried = draft.policy.granted | draft.policy.denied
    return [each for each in _levers(draft) if each.setting and each.key not in tried]


def _levers(draft: Draft) -> list[Diagnostic]:
    """For all that the compiler has met so far."""
    hindered = draft.workspace.sources.observed.compiler.hindrances
    return [each for each in _offers(draft.under(draft.policy, {path for path, _ in hindered})) if each.for_graph]


def _offers(draft: Draft) -> list[Diagnostic]:
    remaining = (each for file in draft.files.values() for each in file.remaining)
    return [each for each in remaining if each.needs is Proof.COMPILED_STEP and not each.is_operator_to_try]


def _lines(draft: Draft) -> list[Diagnostic]:
    return [each for each in _offers(draft) if not each.for_graph]


def _keys(fixes: Collection[Diagnostic]) -> frozenset[Key]:
    return frozenset(each.key for each in fixes)


def _may_be_hidden(held: HeldBack) -> bool:
    return isinstance(held.reason, NoGain) and not held.reason.does_harm
