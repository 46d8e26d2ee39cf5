"""Gives the original its old meaning, so that there is something to compare with."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator

import torch

from ..protocol.jobs import Intent
from ..protocol.programs import Operands
from ..protocol.replies import OldRule
from ..sandbox.devices import FunctionMode, show_indexing_to_modes
from . import defaults, draws, lost_writes, scalars
from .gradients import ZeroedGradients
from .heritage import Heirs, Heritage
from .operations import Operation
from .refusals import as_bytes, as_mask, old_meanings
from .scene import Origin, Scene
from .silent import SilentChanges
from .volatile import Volatility

_REFUSALS = (RuntimeError, IndexError, ValueError, TypeError)


class References(FunctionMode):  # type: ignore[misc]
    """A rule acts only after the real operation has raised, or where the scene says that it holds."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.scene = scene
        self.heirs = Heirs(scene)
        self.silent = SilentChanges(scene, self.heirs)
        self.gradients = ZeroedGradients(scene) if scene.watches(OldRule.ZEROED_GRADIENTS) else None
        self.array_type = scalars.indexable_array_type(scene) if scene.watches(OldRule.SCALAR_INDEX) else None
        means_volatile = functools.partial(self._means, Intent.SAME_VALUES, OldRule.VOLATILE)
        self.volatility = Volatility(means_volatile) if Intent.SAME_VALUES in scene.meant else None

    def install(self) -> None:
        for part in (self.volatility, self.gradients):
            if part:
                part.install()
        if Intent.TORCH_DRAWS in self.scene.meant:
            draws.install(functools.partial(self._means, Intent.TORCH_DRAWS, OldRule.TORCH_DRAWS))
        if Intent.WRITES_LAND in self.scene.meant:
            lost_writes.install(self.scene)
        defaults.install(self.scene)
        scalars.install(self.scene)
        show_indexing_to_modes()
        self.__enter__()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.scene.is_idle:  # most runs are, and this is called for every operation
            try:
                return function(*args, **(kwargs or {}))
            except _REFUSALS as error:
                return self._rescued(Operation(function, args, kwargs or {}), error)
        run = functools.partial(self._as_it_was, Operation(function, args, kwargs or {}))
        return self.volatility.call(function, args, kwargs, run) if self.volatility else run()

    def _means(self, intent: Intent, rule: OldRule) -> bool:
        """Whether the running line has a repair with this intent. If so, the rule counts as used."""
        is_meant = self.scene.means(intent)
        if is_meant:
            self.scene.used.add(rule)
        return is_meant

    def _as_it_was(self, call: Operation) -> Any:
        if self.scene.means(Intent.WRITES_LAND):
            return lost_writes.with_writes_landing(call, self.scene)
        if call.name == "__invert__" and self._means(Intent.BYTE_MASKS, OldRule.BYTE_MASKS):
            return (call.args[0] == 0).to(call.args[0].dtype)
        if call.name in ("add", "__add__", "__radd__") and self._means(Intent.BYTE_MASKS, OldRule.BYTE_MASKS):
            return call.with_tensors(as_bytes).run()
        if self.gradients and call.reads("grad") and self.scene.caller(through_torch=False):
            self.gradients.note_use(call.args[0])
        try:
            result = self.silent.result(call)
            if result is not None:
                return result
            result = call.run()
        except _REFUSALS as error:
            return self._rescued(call, error)
        self.heirs.hand_down(call, result)
        if self.array_type and call.name == "numpy" and not result.ndim and self.scene.caller():
            return result.view(self.array_type)
        return result

    def _rescued(self, call: Operation, error: Exception) -> Any:
        for rule, origins, retry in self._rescues(call, error):
            try:
                result = retry()
            except _REFUSALS:
                continue
            for origin, operands in origins.items():
                self.scene.note_rescue(rule, origin, operands)
            if rule is OldRule.BYTE_MASKS and getattr(result, "dtype", None) is torch.uint8:
                # Once the subtraction is fixed, whoever takes this gets booleans, and needs no fix of their own.
                self.heirs.mark(result, Heritage(rule, origins, as_mask))
            return result
        raise error

    def _rescues(
        self, call: Operation, error: Exception
    ) -> Iterator[tuple[OldRule, dict[Origin, Operands], Callable[[], Any]]]:
        """Each is a rule, the expressions that need it, and the call under that rule."""
        origin = self.scene.caller()
        if origin is None:
            return
        heritages = self.heirs.among(call)
        inherited = {}
        for rule in dict.fromkeys(each.rule for each in heritages):
            origins = {place: seen for each in heritages if each.rule is rule for place, seen in each.origins.items()}
            inherited[rule] = rule, origins, self.heirs.restored(call, rule).run
        if OldRule.BYTE_MASKS in inherited:
            yield inherited.pop(OldRule.BYTE_MASKS)
        for rule, retry in old_meanings(call, error, self.scene):
            if self.scene.rescues(rule, origin):
                yield rule, {origin: call.operands}, retry
        if call.name not in ("backward", "__len__", "__iter__"):  # the first is half done; the others may be probes
            yield from inherited.values()
