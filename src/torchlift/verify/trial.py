"""Runs one target in both versions: finds inputs, records each version on them, and has the records weighed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torchlift.verify.judging import Evidence, Judge, Record
from torchlift.verify.replies import Job
from torchlift.verify.scenarios import Scenario, scenarios
from torchlift.verify.session import Session
from torchlift.verify.targets import Target

_ATTEMPTS = 160
_FRAGMENT_ATTEMPTS = 80
_SCENARIOS_ELSEWHERE = 6


def try_target(session: Session, target: Target, given: list[Scenario]) -> Evidence:
    """Against the old PyTorch where there is one and it shows something; otherwise against today's."""
    if session.old_pool is session.new_pool:
        return Trial(session, target, False).run(given)
    across = Trial(session, target, True).run(given)
    today = Trial(session, target, False).run(given)
    if across.agreed_new and across.difference is None:
        across.references.add(f"the original on torch {session.old_machine['torch']}")
        if today.difference is None:  # today's runs may have reached other lines, and the GPU
            across.references |= today.references if today.agreed_new - across.agreed_new else set()
            across.agreed_new |= today.agreed_new
            across.agreed_old |= today.agreed_old
            across.devices |= today.devices
        return across
    if across.difference is None or today.difference is not None:
        return today
    unchanged = replace(target, new={**target.old, "repairs": {}}, plain_sources=target.old["sources"])
    across.is_inherited = Trial(session, unchanged, True).run(given).difference is not None
    across.difference += f", against torch {session.old_machine['torch']}"
    return across


class Trial:
    def __init__(self, session: Session, target: Target, is_across_versions: bool) -> None:
        self.session = session
        self.target = target
        self.evidence = Evidence()
        self.is_across_versions = is_across_versions
        self.old_job = {**target.old, "references": not is_across_versions}

    def _run(self, job: Job, is_old: bool, again: bool = False) -> Any:
        job = {**job, "portable": self.is_across_versions}
        return self.session.run(job, is_old=is_old and self.is_across_versions, again=again)

    def run(self, given: list[Scenario]) -> Evidence:
        """`given` are inputs from the user, which are tried before any guess."""
        found = self._search(self.old_job, is_old=True)
        if found.get("recipes") or given:
            guessed = scenarios(found["recipes"], self.target.old["hints"]) if found.get("recipes") else []
            self._compare_everywhere([*given, *guessed])
        if not (self.evidence.runs or self.evidence.difference or found.get("recipes") or self.is_across_versions):
            self._run_new_alone(given)
            self.evidence.fail(found.get("failure") or found["crash"])
        return self.evidence

    def _search(self, job: Job, is_old: bool) -> Any:
        attempts = _FRAGMENT_ATTEMPTS if self.target.is_fragment else _ATTEMPTS
        return self._run({**job, "task": "search", "device": "cpu", "attempts": attempts}, is_old)

    def _compare_everywhere(self, cases: list[Scenario]) -> None:
        self._compare(cases, "cpu")
        usual = [each for each in cases if each.get("required")][:_SCENARIOS_ELSEWHERE]
        if self.is_across_versions:
            return
        if self.evidence.difference is None and self.session.device == "cuda":
            self._compare(cases, "cuda")
        elif self.evidence.difference is None and self.target.old["fake_cuda"]:
            self._compare([*usual, *map(_with_flags_on, usual[:1])], "pretend")
        if self.evidence.difference is None and self.target.jit:
            self._compare_scripted(usual)

    def _records(self, job: Job, cases: list[Scenario], device: str, is_old: bool, again: bool = False) -> list[Record]:
        job = {**job, "task": "record", "scenarios": cases, "device": device}
        reply = self._run({**job, "fake_cuda": job["fake_cuda"] and device != "cuda"}, is_old=is_old, again=again)
        records: list[Record] | None = reply.get("records")
        return records or [
            {"error": reply["crash"], "is_circumstance": is_old or "ended with SIG" not in reply["crash"]}
            for _ in cases
        ]

    def _compare(self, cases: list[Scenario], device: str) -> None:
        olds = self._records(self.old_job, cases, device, is_old=True)
        if all("error" in old for old in olds):
            self.evidence.fail(olds[0]["error"] if olds else "")
            return
        cases, olds = _in_time(cases, olds)
        news = self._records({**self.target.new, "record_seconds": 10**6}, cases, device, is_old=False)
        judge = Judge(self.target, self.evidence, device, self.is_across_versions)
        doubles = (old for case, old in zip(cases, olds, strict=True) if case["style"] == {"double": True})
        precise = next((old for old in doubles if "error" not in old and not any(old["drew"])), None)
        repeats: list[Record] = []
        for index, (case, old, new) in enumerate(zip(cases, olds, news, strict=True)):
            is_first_input = case["recipe"] is cases[0]["recipe"] and case["style"].keys() <= {"grad"}
            reference = precise if is_first_input else None
            unstable: set[str] = set()
            if "error" not in old and "error" not in new and judge.compare(case, old, new, reference, ()).first:
                # Clocks and unseeded generators make a version differ from itself.
                repeats = repeats or self._records(
                    {**self.old_job, "record_seconds": 10**6}, cases, device, True, again=True
                )
                if "error" not in repeats[index]:
                    unstable = set(judge.compare(case, old, repeats[index], None, ()).differences)
            judge.weigh(case, old, new, reference, unstable)

    def _compare_scripted(self, cases: list[Scenario]) -> None:
        """TorchScript must take the new version too, and give what its eager run gives."""
        jit = {"jit": self.target.jit, "references": False}
        scripted = {**self.target.new, **jit, "sources": self.target.plain_sources}
        olds = self._records({**self.old_job, **jit}, cases, "cpu", is_old=True)
        news = self._records(scripted, cases, "cpu", is_old=False)
        eagers = self._records(self.target.new, cases, "cpu", is_old=False)
        judge, how = Judge(self.target, self.evidence, "cpu"), "traced" if self.target.jit == "trace" else "scripted"
        for case, old, new, eager in zip(cases, olds, news, eagers, strict=True):
            if "error" in new and "error" not in old:
                self.evidence.differ(f"once {how}, the new version raises {new['error']}", case, eager, "")
            elif "error" not in new and "error" not in eager:
                result: list[Record] = [
                    {**each, "lines": set(), "gradients": None, "backward_error": "-"} for each in (eager, new)
                ]
                if difference := judge.compare(case, result[0], result[1], None, ()).first:
                    self.evidence.differ(f"once {how}, {difference}", case, eager, "")
                else:
                    self.evidence.notes.add(f"it also runs {how}")

    def _run_new_alone(self, given: list[Scenario]) -> None:
        """No input gets through the original. If one gets through the new version, that much can be said."""
        found = self._search(self.target.new, is_old=False)
        cases = [*given, *(scenarios(found["recipes"], self.target.new["hints"]) if found.get("recipes") else [])]
        if not cases:
            self.evidence.fail(found.get("failure", ""))
            return
        olds = self._records(self.old_job, cases, "cpu", is_old=True)
        if any("error" not in old for old in olds):
            self._compare_everywhere(cases)
            return
        judge = Judge(self.target, self.evidence, "cpu")
        cases, olds = _in_time(cases, olds)
        for case, old, new in zip(cases, olds, self._records(self.target.new, cases, "cpu", is_old=False), strict=True):
            has_stub = any(
                leaf["type"] == "stub" for path, leaf in new.get("values", {}).items() if path.startswith("result")
            )
            if "error" not in new and not old.get("is_circumstance") and not has_stub:
                judge.accept_unchecked(case, new, old)
                self.evidence.notes.add(f"the original raises {olds[0]['error']}")


def _in_time(cases: list[Scenario], records: list[Record]) -> tuple[list[Scenario], list[Record]]:
    kept = [(case, record) for case, record in zip(cases, records, strict=True) if record.get("error") != "out of time"]
    return [case for case, _ in kept], [record for _, record in kept]


def _with_flags_on(case: Scenario) -> Scenario:
    """A `use_cuda` flag, whatever it is called, is among them."""
    flags = {slot: {**spec, "value": True} for slot, spec in case["recipe"].items() if spec.get("value") is False}
    return {**case, "recipe": {**case["recipe"], **flags}}
