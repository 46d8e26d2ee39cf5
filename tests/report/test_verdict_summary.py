from pathlib import Path

from torchlift.report.outcome import Outcome
from torchlift.report.verdict_summary import VerdictSummary
from torchlift.verify import Extent, FunctionResult, Verdict
from torchlift.verify.judge.reasons import NotWhole
from torchlift.verify.worker.protocol.failures import Cause, Failure


def summary(folder, limit):
    path, why = Path(folder, "a.py"), NotWhole(Failure(Cause.NETWORK))
    whole = FunctionResult(path, "entire", 1, Verdict.EQUAL, extent=Extent.FUNCTION)
    partial = FunctionResult(path, "partial", 7, Verdict.EQUAL, why, extent=Extent.FRAGMENTS)
    lines = VerdictSummary(Outcome(folder, functions=[whole, partial]), limit).of_verification()
    return "\n".join(line.text for line in lines)


def test_verbose_names_what_ran_only_in_part_and_why(here):
    verbose, brief = summary(here, None), summary(here, 5)
    assert "a.py:7 partial: it did not run whole: it uses the network" in verbose and "entire" not in verbose
    assert "partial" not in brief and "1 only as lifted-out" in brief
