"""Weighs the records of the old and the new version, scenario by scenario."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from torchlift.verify.comparison import Comparison, Leniency, is_all_nan, is_all_zero
from torchlift.verify.scenarios import UNUSUAL, Scenario, describe
from torchlift.verify.targets import Target

Record = dict[str, Any]
Lines = set[tuple[str, int]]

CUDA_ON_CPU = "CUDA calls were mapped to the CPU"
SAME_VALUES = "the original's values, gradients aside"
ZERO_GRADIENT = "on some inputs, a result that had no gradient now has a gradient of zero"


@dataclass
class Evidence:
    """All that the runs of one target showed."""

    #: The lines that ran in the new version and in the old, where the two agreed.
    agreed_new: Lines = field(default_factory=set)
    agreed_old: Lines = field(default_factory=set)
    #: The lines that ran where there was nothing to compare with.
    unchecked_new: Lines = field(default_factory=set)
    unchecked_old: Lines = field(default_factory=set)
    #: The lines that agreed on inputs from the user.
    real_new: Lines = field(default_factory=set)
    difference: str | None = None
    differing_input: str = ""
    #: The lines that the original ran on that input.
    differing_old: Lines = field(default_factory=set)
    #: Why some or all scenarios showed nothing.
    failure: str = ""
    #: The original raised, or a repair changed the result by design.
    is_repaired: bool = False
    references: set[str] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    runs: int = 0
    largest_error: float = 0.0
    #: Scenarios on which the new version runs, best first.
    working: list[Scenario] = field(default_factory=list)
    #: The lines that each of those ran.
    working_lines: list[Lines] = field(default_factory=list)
    handles_tensors: bool = False
    #: The original, run on today's PyTorch, differs from the old PyTorch just as well.
    is_inherited: bool = False

    def fail(self, reason: str) -> None:
        self.failure = self.failure or reason

    def differ(self, difference: str, scenario: Scenario, old: Record, where: str) -> None:
        if self.difference is None:
            self.difference, self.differing_input = difference, describe(scenario) + where
            self.differing_old = old.get("lines", set())


@dataclass
class Judge:
    target: Target
    evidence: Evidence
    #: "cpu", "cuda" or "pretend".
    device: str
    #: The original ran in another version of torch, whose random streams and dtypes may differ.
    is_across_versions: bool = False

    def weigh(
        self, scenario: Scenario, old: Record, new: Record, precise: Record | None, unstable: Collection[str]
    ) -> None:
        evidence, is_plain = self.evidence, bool(scenario.get("required"))
        if "error" in old:
            return
        meanings = self._repairs_reached(old)
        where = {"pretend": ", on a simulated GPU", "cuda": ", on the GPU"}.get(self.device, "")
        if "error" in new:
            # A stand-in may have carried the original past something that no fix has touched.
            is_fair = not old["references"] or (meanings and is_plain)
            if is_fair and not new.get("is_circumstance") and ("" not in meanings or is_plain):
                evidence.differ(f"the new version raises {new['error']}", scenario, old, where)
            elif is_plain:
                evidence.fail(f"it still raises {new['error']}")
            return
        if stub := next((leaf for path, leaf in new["values"].items() if _is_stub_result(path, leaf)), None):
            evidence.fail(f"its result comes from a stand-in for {stub['value']}")
            return
        if new.get("backward_error") and old["gradients"] is not None:
            evidence.differ(
                f"a second call and one backward pass now raise {new['backward_error']}", scenario, old, where
            )
            return
        if "" in meanings:
            self.accept_unchecked(scenario, new, old)
            return
        comparison = self.compare(scenario, old, new, precise, unstable)
        if comparison.first is not None:
            evidence.differ(comparison.first, scenario, old, where)
        elif any(path.startswith("result") for path in unstable):
            evidence.fail("the original gives another result each time it runs")
        elif is_all_nan(new["values"]) and not self.target.may_be_uninitialised:
            evidence.fail("every result was NaN")
        elif self._draws_differently(scenario, old, new):
            evidence.notes |= comparison.notes
            evidence.fail("the two versions draw other random numbers here")
        else:
            self._accept(scenario, old, new, comparison, meanings)

    def compare(
        self, scenario: Scenario, old: Record, new: Record, precise: Record | None, unstable: Collection[str]
    ) -> Comparison:
        meanings = self._repairs_reached(old)
        is_repaired = bool(meanings - {"number-as-tensor"})
        is_adapted = bool(old["references"]) or is_repaired
        # `torch.where` ties its result to the arm that was not taken, and sends that arm zeros.
        is_tied = not old["gradients"] and not old.get("backward_error") and is_all_zero(new["gradients"])
        leniency = Leniency(
            dtypes=bool(old["references"]) or self.is_across_versions,
            follows_input=self.device != "cpu" or any(scenario["style"].get(key) for key in UNUSUAL),
            values=self._draws_differently(scenario, old, new),
            requires_grad=is_adapted or is_tied,
            numbers="number-as-tensor" in meanings,
            byte_masks=self.target.is_fragment,
            unstable=unstable,
        )
        comparison = Comparison()
        if is_tied and not is_adapted:
            comparison.notes.add(ZERO_GRADIENT)
        keeps_graph = not (is_tied or is_repaired or any("NumPy" in each for each in old["references"]))
        both = [
            {p: leaf for p, leaf in r["values"].items() if keeps_graph or "second call" not in p} for r in (old, new)
        ]
        if self.is_across_versions:  # torch's own objects have gained and lost attributes
            both = [{p: leaf for p, leaf in own.items() if "." not in p or _is_in_both(p, both)} for own in both]
        if old.get("backward_error"):
            both = [{path: leaf for path, leaf in values.items() if "second call" not in path} for values in both]
        comparison.add(both[0], both[1], leniency, precise and precise["values"])
        if keeps_graph and old["gradients"] and new["gradients"] and scenario["style"].get("values") != "nan":
            comparison.add(old["gradients"], new["gradients"], leniency, precise and precise["gradients"])
        is_stream_fixed = not leniency.values and not self.is_across_versions and "draws" not in unstable
        if is_stream_fixed and old["draws"] != new["draws"]:
            comparison.differences["draws"] = "the next random number drawn after the call is another"
        return comparison

    def accept_unchecked(self, scenario: Scenario, new: Record, old: Record) -> None:
        self.evidence.is_repaired = True
        self.evidence.unchecked_new |= new["lines"]
        self.evidence.unchecked_old |= old.get("lines", set())
        self._count(scenario, new)

    def _accept(self, scenario: Scenario, old: Record, new: Record, comparison: Comparison, meanings: set[str]) -> None:
        evidence = self.evidence
        evidence.agreed_new |= new["lines"]
        evidence.agreed_old |= old["lines"]
        evidence.real_new |= new["lines"] if scenario.get("real") else set()
        evidence.is_repaired |= bool(old["references"] or meanings)
        evidence.references |= {*old["references"], *[SAME_VALUES] * ("same-values" in meanings)}
        evidence.notes |= comparison.notes
        if self.device == "cpu" and (old["used_cuda"] or new["used_cuda"]):
            evidence.notes.add(CUDA_ON_CPU)
        evidence.largest_error = max(evidence.largest_error, comparison.largest_error)
        self._count(scenario, new)

    def _count(self, scenario: Scenario, new: Record) -> None:
        self.evidence.runs += 1
        self.evidence.devices.add(self.device)
        self.evidence.working.append(scenario)
        self.evidence.working_lines.append(new["lines"])
        own = (
            leaf for path, leaf in new["values"].items() if path.startswith(("result", "argument")) and "." not in path
        )
        self.evidence.handles_tensors |= any(leaf["type"] == "tensor" for leaf in own)

    def _repairs_reached(self, old: Record) -> set[str]:
        repairs = self.target.old["repairs"]
        meanings = {repairs[path][line] for path, line in old["lines"] if line in repairs.get(path, ())}
        # The old PyTorch lost such writes too, and today's cannot show an old meaning.
        unshown = "writes-land" if self.is_across_versions else "old-pytorch"
        return {"" if each == unshown else each for each in meanings}

    def _draws_differently(self, scenario: Scenario, old: Record, new: Record) -> bool:
        """Whether other draws are expected: `*_like` follows the input's dtype, layout and device."""
        if not any(old["drew"]) or not any(new["drew"]):
            return False
        is_unusual = any(scenario["style"].get(key) for key in UNUSUAL)
        has_moved = self.device == "cuda" and (old["drew"] != new["drew"] or old["draws"] != new["draws"])
        if self.is_across_versions:  # most draws come from NumPy's generator there, which all versions share
            return is_unusual or old["drew"][0] or new["drew"][0] or any(new["drew"][3:])
        return is_unusual or has_moved


def _is_in_both(path: str, snapshots: list[dict[str, Any]]) -> bool:
    return all(path in each for each in snapshots) or any(
        each.get(path, {}).get("type") == "tensor" for each in snapshots
    )


def _is_stub_result(path: str, leaf: dict[str, Any]) -> bool:
    return leaf["type"] == "stub" and path.startswith("result")
