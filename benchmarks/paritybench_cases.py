"""Runs ParityBench's own test cases with no help from torchlift, as the judge for the other benchmarks."""

import contextlib
import importlib.machinery
import importlib.util
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import types
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch
import torch._dynamo
from torch.utils._pytree import tree_leaves

# Every generated file imports these, and hardly any uses them.
UNNEEDED = ("matplotlib", "pandas", "scipy", "sklearn", "tensorflow", "torchaudio", "torchtext", "torchvision")
UNNEEDED += ("torch.utils.tensorboard", "torch.testing._internal")
CPU_SECONDS_A_CASE = 20


@dataclass
class Behaviour:
    #: Outputs, then the arguments after the call, then the start of each parameter's gradient.
    numbers: list[np.ndarray | None] = field(default_factory=list)
    error: str | None = None
    is_repeatable: bool = True
    #: Under `fullgraph=True`, with the same outputs. None where it was not tried.
    is_one_graph: bool | None = None

    def matches(self, other: "Behaviour") -> bool:
        return self.error is None and other.error is None and _agree(self.numbers, other.numbers)


def development_half(checkout: Path) -> list[Path]:
    """The files whose name has an even CRC-32."""
    return [
        path for path in sorted((checkout / "generated").glob("test_*.py")) if zlib.crc32(path.name.encode()) % 2 == 0
    ]


def behaviours(path: Path, cases: list[int] | None = None, compile_too: bool = False) -> dict[int, Behaviour]:
    """In a child process. A file that cannot be imported gives an error for each case asked for."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                for result in _run_file(path, cases, compile_too):
                    theirs.send(result)
        finally:
            os._exit(0)
    theirs.close()
    found = {index: Behaviour(error="the file did not get this far") for index in cases or ()}
    with contextlib.suppress(EOFError):
        while ours.poll(6 * CPU_SECONDS_A_CASE):
            found.update([ours.recv()])
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return found


class _Absent(types.ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (MagicMock,), {}) if name[:1].isupper() else MagicMock()


class _AbsentFinder:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        is_unneeded = any(f"{name}.".startswith(f"{each}.") for each in UNNEEDED)
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_unneeded else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Absent(spec.name)

    def exec_module(self, _: types.ModuleType) -> None:
        pass


def _helpers() -> types.ModuleType:
    def layer(inputs: int | None = None, outputs: int | None = None, *_: object, **options: object) -> torch.nn.Module:
        return torch.nn.Linear(inputs, outputs, **options) if inputs and outputs else torch.nn.ReLU()

    module = types.ModuleType("_paritybench_helpers")
    vars(module).update(
        _mock_config=type("Config", (dict,), {"__getattr__": dict.__getitem__}),
        _mock_layer=layer,
        _paritybench_base=object,
        _fails_compile=lambda: lambda test: test,
        patch_functional=lambda: None,
    )
    return module


def _run_file(path: Path, cases: list[int] | None, compile_too: bool) -> Iterator[tuple[int, Behaviour]]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    sys.dont_write_bytecode = True
    sys.meta_path.insert(0, _AbsentFinder())
    sys.modules["_paritybench_helpers"] = _helpers()
    signal.signal(signal.SIGPROF, lambda *_: sys.exit("out of time"))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_A_CASE)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for index in range(len(module.TESTCASES)) if cases is None else cases:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_A_CASE)
        behaviour = Behaviour()
        try:
            behaviour.numbers = _eager(module.TESTCASES[index])
            behaviour.is_repeatable = _agree(behaviour.numbers, _eager(module.TESTCASES[index]))
        except BaseException as error:
            behaviour.error = repr(error)[:200]
        if compile_too and behaviour.error is None:
            behaviour.is_one_graph = _is_one_graph(module.TESTCASES[index], behaviour.numbers)
        yield index, behaviour


def _seed() -> None:
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)


def _prepared(case: tuple) -> tuple[torch.nn.Module, list, dict]:
    kind, for_constructor, for_call = case[:3]
    _seed()
    positional, named = for_constructor()
    model = kind(*positional, **named)
    _seed()
    inputs = for_call()
    _seed()
    return model, *inputs


def _arrays(value: object) -> list[np.ndarray]:
    leaves = (leaf.detach().cpu().double() if torch.is_tensor(leaf) else leaf for leaf in tree_leaves(value))
    return [
        np.array(leaf, dtype=float)
        for leaf in leaves
        if isinstance(leaf, torch.Tensor | np.ndarray | np.number | int | float)
    ]


def _eager(case: tuple) -> list[np.ndarray | None]:
    model, positional, named = _prepared(case)
    result = model(*positional, **named)
    numbers = _arrays(result) + _arrays([positional, named])
    with contextlib.suppress(RuntimeError, AttributeError):
        sum(leaf.square().sum() for leaf in tree_leaves(result) if getattr(leaf, "requires_grad", False)).backward()
    return numbers + [
        None if each.grad is None else _arrays(each.grad.flatten()[:256])[0] for each in model.parameters()
    ]


def _is_one_graph(case: tuple, eager: list[np.ndarray | None]) -> bool:
    try:
        torch._dynamo.reset()
        model, positional, named = _prepared(case)
        outputs = _arrays(torch.compile(model, backend="eager", fullgraph=True)(*positional, **named))
    except BaseException:
        return False
    return _agree(outputs, eager[: len(outputs)])


def _agree(first: list, second: list) -> bool:
    def is_close(a: np.ndarray | None, b: np.ndarray | None) -> bool:
        if a is None or b is None:
            return a is b
        return a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-5, equal_nan=True)

    return len(first) == len(second) and all(map(is_close, first, second))
