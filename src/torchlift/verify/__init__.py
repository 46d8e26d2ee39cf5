"""Runs the old and the new version of each changed function, and judges them. Knows no rule.

This is the front door: `migrate`, `verify`, review and the editor import from here alone. Only `report` goes further
in, for the types of the reasons that it puts into words.
"""

from torchlift.verify.changes.units import Unit, import_changes, is_changed, unit_at
from torchlift.verify.following import follow_into
from torchlift.verify.inputs.sightings import line_of_spot
from torchlift.verify.inputs.targets import Repairs
from torchlift.verify.judge.gains import NoGain
from torchlift.verify.judge.programs import Contest, ProgramResult, ProgramRun, Yardstick
from torchlift.verify.judge.speed import (
    OLDEST_FOR_STEPS,
    Compiling,
    Hitch,
    Profile,
    Race,
    Side,
    SpeedResult,
    Spread,
    Unmeasured,
)
from torchlift.verify.judge.training import Agreement, Departure
from torchlift.verify.judge.verdicts import (
    Compilation,
    Compiled,
    Confirmation,
    Extent,
    FunctionKey,
    FunctionResult,
    Verdict,
)
from torchlift.verify.kernels import KernelFault
from torchlift.verify.run.session import Options, why_not_there
from torchlift.verify.run.watching import Remark
from torchlift.verify.step_trial import Step
from torchlift.verify.surveying import Survey
from torchlift.verify.two_versions import Comparison, Progress, no_progress
from torchlift.verify.verifier import Environment, Verifier
from torchlift.verify.whole_program import ProgramTrial, Version
from torchlift.verify.worker.protocol.jobs import Device, Intent
from torchlift.verify.worker.protocol.replies import Break, OldRule

__all__ = [
    "OLDEST_FOR_STEPS",
    "Agreement",
    "Break",
    "Comparison",
    "Compilation",
    "Compiled",
    "Compiling",
    "Confirmation",
    "Contest",
    "Departure",
    "Device",
    "Environment",
    "Extent",
    "FunctionKey",
    "FunctionResult",
    "Hitch",
    "Intent",
    "KernelFault",
    "NoGain",
    "OldRule",
    "Options",
    "Profile",
    "ProgramResult",
    "ProgramRun",
    "ProgramTrial",
    "Progress",
    "Race",
    "Remark",
    "Repairs",
    "Side",
    "SpeedResult",
    "Spread",
    "Step",
    "Survey",
    "Unit",
    "Unmeasured",
    "Verdict",
    "Verifier",
    "Version",
    "Yardstick",
    "follow_into",
    "import_changes",
    "is_changed",
    "line_of_spot",
    "no_progress",
    "unit_at",
    "why_not_there",
]
