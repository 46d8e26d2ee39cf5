"""Which fixes to make."""

from __future__ import annotations

from dataclasses import dataclass

from torchlift.rewrite.results import Diagnostic, Key
from torchlift.rewrite.rules import FixClass, Proof


@dataclass(frozen=True)
class Policy:
    """The default makes none."""

    classes: frozenset[FixClass] = frozenset()
    #: Unsafe fixes that need more than this are not tried.
    best_proof: Proof = Proof.REAL_INPUTS
    #: Single findings, whatever their class.
    granted: frozenset[Key] = frozenset()
    denied: frozenset[Key] = frozenset()
    denied_groups: frozenset[str] = frozenset()
    #: Also the repairs of code that is sure to raise.
    mends_crashes: bool = False
    #: Also the fixes that change a setting of the compiler, for the whole process.
    sets_compiler: bool = False
    #: Also those that are only worth having for the compiler.
    for_graph: bool = True

    def __call__(self, diagnostic: Diagnostic) -> bool:
        if diagnostic.key in self.denied or diagnostic.group in self.denied_groups:
            return False
        if diagnostic.key in self.granted:
            return True
        if (diagnostic.setting and not self.sets_compiler) or (diagnostic.for_graph and not self.for_graph):
            return False
        if self.mends_crashes and diagnostic.mends_crash:
            return True
        is_provable = diagnostic.fix_class is not FixClass.UNSAFE or diagnostic.needs <= self.best_proof
        return diagnostic.fix_class in self.classes and is_provable
