"""Sets a process up for rehearsals, and starts each take from nothing."""

from __future__ import annotations

import builtins
import dis
import gc
import importlib.util
import math
import sys
import traceback
from types import ModuleType
from typing import Any

import torch

from ..protocol.rehearsals import Liberty, Rehearsal, Staging
from ..sandbox import stubs
from ..sandbox.devices import is_tagged, tag, unwatched
from ..sandbox.loading import Loader
from ..sandbox.magics import WithoutMagics
from ..sandbox.tracing import TRACE
from . import options, transcript
from .data import Loaders, MissingData, Restage
from .files import Files
from .loops import LoopCutter, Loops
from .take import Current, Take
from .vision import grid_of

_RETURNS_COMPARED = 3


def for_the_stage(tree: Any, path: str) -> Any:
    return LoopCutter(path).visit(WithoutMagics().visit(tree))


class Stage:
    def __init__(self, rehearsal: Rehearsal, loader: Loader, folder: str) -> None:
        self.rehearsal, self.loader, self.folder = rehearsal, loader, folder
        self.current = Current()
        #: For the next take. Only a search sets it, and both versions then follow what it chose.
        self.second_turn_by = math.inf
        self.files = Files(self.current, loader.root, loader.guard.scratch)

    @property
    def take(self) -> Take:
        return self.current.take

    def install(self) -> None:
        vars(builtins).update(__turns__=Loops(self.current).turns, __next_turn__=next)
        options.install(self.current)
        transcript.install(self.current, self.loader.root)
        Loaders(self.current).install()
        self.files.install()
        stubs.understudies.append(_understudy)
        TRACE.on_result = self._on_result

    def begin(self, staging: Staging, seed: int) -> None:
        self.take.let_go()
        self.current.take = Take(staging, seed, second_turn_by=self.second_turn_by)
        with TRACE.paused():
            self.loader.forget()
            sys.modules.pop("__main__", None)
            gc.collect()  # so that this take has the memory of the last one's networks
            self.files.renew(self.folder)
        self.loader.shown_path = self.files.counterpart

    def load(self, name: str) -> ModuleType:
        """A script's module is left empty, for `run_script` to fill."""
        if not self.rehearsal.is_script:
            module = importlib.import_module(name)
            if self.take.large_batch_options:  # loading goes on past a statement that raises
                raise Restage
            return module
        spec = importlib.util.find_spec(name)
        assert spec is not None
        module = sys.modules["__main__"] = importlib.util.module_from_spec(spec)
        module.__name__ = "__main__"
        return module

    def run_script(self, module: ModuleType) -> None:
        try:
            self.loader.exec_module(module)
        except SystemExit as ending:
            if ending.code not in (None, 0):
                raise
        except Exception as error:
            if not self.rehearsal.may_end_early:
                raise
            self._end_early(error)
        if not self.rehearsal.is_imported:
            tensors = {name: each for name, each in vars(module).items() if type(each) is torch.Tensor}
            vars(module).update({name: _settled(each) for name, each in tensors.items()})

    def _end_early(self, error: Exception) -> None:
        self.take.liberties.add(Liberty.ENDED_EARLY)
        stubs.announce("raise", (type(error).__name__,), {})
        for frame, _ in traceback.walk_tb(error.__traceback__):
            code = frame.f_code
            self.take.unfinished |= {(code.co_filename, line) for _, line in dis.findlinestarts(code)}

    def finish(self) -> None:
        transcript.announce_weights(self.current)
        self.files.announce_written()

    def _on_result(self, name: str, value: Any) -> None:
        """A script may drop what a changed function gives, where another caller would not."""
        if self.take.returns[name] < _RETURNS_COMPARED:
            self.take.returns[name] += 1
            stubs.announce(name, (value,), {})


def _settled(tensor: Any) -> Any:
    """Its values. Once a script has ended, nothing can see how they lie in memory, or what graph they hold."""
    with unwatched():
        if tensor.layout != torch.strided or (tensor.requires_grad and tensor.is_leaf):
            return tensor
        copy = tensor.detach().contiguous().clone()
        return tag(copy) if is_tagged(tensor) else copy


def _understudy(name: str, arguments: Any, named: Any) -> Any:
    """What a missing package's function gives, where a script cannot go on with a stand-in."""
    path, _, function = name.rpartition(".")
    package = path.partition(".")[0]
    if path == "torchvision.datasets":
        return MissingData(function, [arguments, named])
    if package == "torchvision" and function == "make_grid" and arguments:
        return grid_of(arguments[0])
    if package == "tqdm" and function == "trange":
        return range(*arguments)
    if path == "six.moves" and function in ("range", "xrange"):
        return range(*arguments)
    if package == "unidecode" and arguments:
        return arguments[0]
    return None
