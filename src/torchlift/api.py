"""The public Python API: all that a rule needs. Nothing outside this module is promised to stay."""

from torchlift.analysis.infer.influence import Fate, Step, viewed
from torchlift.analysis.infer.schedule import Timing
from torchlift.analysis.infer.tensor_types import Choice, TensorType
from torchlift.analysis.infer.usage import Role, Use
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.hindrances import Hindrance, StepCall
from torchlift.analysis.project.observations import Operator
from torchlift.analysis.project.sightings import Sighting
from torchlift.analysis.syntax.loops import invariant_loop
from torchlift.analysis.syntax.tree import (
    ancestors,
    block_of,
    call_taking,
    contains,
    dotted,
    find,
    frames,
    function_of,
    is_unpacking,
    keyword,
    last_name,
    literal,
    method_call,
    parent,
    position,
    root_of,
    same_tree,
    statement_of,
    within_statement,
)
from torchlift.analysis.values import Certainty, Kind, Value
from torchlift.rewrite.changes import Change, Code, code, decorate, insert_before, move_before, remove, replace
from torchlift.rewrite.context import Context
from torchlift.rewrite.rules import Cost, Finding, Fix, FixClass, Proof, Reference, Rule, Severity, rule
from torchlift.rewrite.testing import apply_rule, check_examples
from torchlift.source.parsing import ASYNC_NAME

__all__ = [
    "ASYNC_NAME",
    "Certainty",
    "Change",
    "Choice",
    "Code",
    "Context",
    "Cost",
    "Drift",
    "Fate",
    "Finding",
    "Fix",
    "FixClass",
    "Hindrance",
    "Kind",
    "Operator",
    "Proof",
    "Reference",
    "Role",
    "Rule",
    "Severity",
    "Sighting",
    "Step",
    "StepCall",
    "TensorType",
    "Timing",
    "Use",
    "Value",
    "ancestors",
    "apply_rule",
    "block_of",
    "call_taking",
    "check_examples",
    "code",
    "contains",
    "decorate",
    "dotted",
    "find",
    "frames",
    "function_of",
    "insert_before",
    "invariant_loop",
    "is_unpacking",
    "keyword",
    "last_name",
    "literal",
    "method_call",
    "move_before",
    "parent",
    "position",
    "remove",
    "replace",
    "root_of",
    "rule",
    "same_tree",
    "statement_of",
    "viewed",
    "vocabulary",
    "within_statement",
]
