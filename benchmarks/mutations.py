"""How many wrong rewrites the verifier catches, and what a function costs it.

usage: unshare --net python benchmarks/mutations.py PARITYBENCH_CHECKOUT [MUTANTS]

`fix --unsafe` rewrites a seeded sample of files. One rewritten line is then mutated. A mutant counts if ParityBench's
own test case for that class gives other results with it; the verifier, which is given no inputs, must say `differs`.
"""

import ast
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from paritybench_cases import behaviours, development_half
from torchlift.analysis.project.files import Project, Sources
from torchlift.analysis.syntax.tree import Module, find
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import installed_rules
from torchlift.rewrite.rules import FixClass
from torchlift.verify import Comparison, Options, Unit, Verdict, Verifier
from torchlift.verify.changes.units import changed_units
from verification_cost import summary, timed

SEED = 0
MAX_FILE_BYTES = 60_000
MUTANTS_A_FUNCTION = 3
OTHER_NAMES = {
    "zeros": "ones",
    "ones": "zeros",
    "randn": "rand",
    "rand": "randn",
    "new_zeros": "new_ones",
    **{
        f"{a}_like": f"{b}_like"
        for a, b in [("zeros", "ones"), ("ones", "zeros"), ("randn", "rand"), ("rand", "randn")]
    },
    "detach": "clone",
    "sum": "mean",
    "mean": "sum",
    "max": "min",
    "min": "max",
    "exp": "abs",
    "sqrt": "abs",
    "float32": "long",
    "float": "long",
    "zeros_": "ones_",
    "ones_": "zeros_",
    "normal_": "uniform_",
    "mul": "add",
}
OTHER_OPERATORS = {ast.Add: "-", ast.Sub: "+", ast.Mult: "+", ast.Div: "*"}


def mutations(module: Module, unit: Unit) -> Iterator[tuple[ast.expr, str]]:
    for node in (each for hunk in unit.hunks if not hunk.is_header for s in hunk.new for each in find(s, ast.expr)):
        match node:
            case ast.Attribute(owner, name) if name in OTHER_NAMES:
                yield node, f"({module.source(owner)}).{OTHER_NAMES[name]}"
            case ast.BinOp(left, operator, right) if type(operator) in OTHER_OPERATORS:
                yield node, f"(({module.source(left)}) {OTHER_OPERATORS[type(operator)]} ({module.source(right)}))"
            case ast.Constant(bool(flag)):
                yield node, str(not flag)
            case ast.Constant(int(number) | float(number)):
                yield node, str(number + 1 if isinstance(number, int) else number * 1.1 + 0.01)
            case ast.UnaryOp(ast.Invert() | ast.USub(), operand):
                yield node, f"({module.source(operand)})"


def cases_by_class(module: Module) -> dict[str, list[int]]:
    table = next((s.value for s in module.tree.body if ast.unparse(s).startswith("TESTCASES = [")), ast.List([]))
    found: dict[str, list[int]] = {}
    for index, case in enumerate(table.elts):
        found.setdefault(ast.unparse(case.elts[0]), []).append(index)
    return found


def prepared(verifier: Verifier, path: Path, old: str, new: str, name: str) -> tuple[Comparison, Unit]:
    before, after = (Project(Sources(path.parent, [], {path: text})) for text in (old, new))
    comparison = verifier.between(before, after)
    return comparison, next(unit for unit in comparison.changed([path]) if unit.name == name)


def main(checkout: Path, wanted: int) -> None:
    generator, tally, seconds = random.Random(SEED), Counter(), []
    files = [path for path in development_half(checkout) if path.stat().st_size < MAX_FILE_BYTES]
    generator.shuffle(files)
    with tempfile.TemporaryDirectory() as folder, Verifier(Path(folder), Options(device="cpu")) as verifier:
        for original in files:
            if sum(tally.values()) >= wanted:
                break
            path, old = Path(folder, original.name), original.read_text()
            start = Project(Sources(path.parent, [], {path: old}))
            policy = Policy(frozenset({FixClass.SAFE, FixClass.UNSAFE}))
            result = rewrite(start, [path], installed_rules(), policy)[path]
            if not result.is_changed:
                continue
            new = Module(path, result.text)
            classes = cases_by_class(new)
            for unit in changed_units(start.load(path), new):
                cases, options = classes.get(unit.name.partition(".")[0]), list(mutations(new, unit))
                if not cases or not options:
                    continue
                path.write_text(new.text)
                expected = {
                    i: each for i, each in behaviours(path, cases).items() if not each.error and each.is_repeatable
                }
                if not expected:
                    continue
                unmutated, cost = timed(verifier, *prepared(verifier, path, old, new.text, unit.name))
                seconds.append(cost)
                progress = f"{sum(tally.values())} mutants; {cost[0]:.2f} s, {cost[1]:.2f} s compiled"
                print(f"{progress}: {path.name} {unit.name}", file=sys.stderr)
                if unmutated is Verdict.DIFFERS:
                    print(f"differs before any mutation, so not counted: {path.name} {unit.name}")
                    continue
                for node, text in generator.sample(options, min(len(options), MUTANTS_A_FUNCTION)):
                    begin, end = new.span(node)
                    path.write_text(mutant := new.text[:begin] + text + new.text[end:])
                    seen = behaviours(path, list(expected))
                    # A mutant that only raises is too easy to count.
                    if any(not seen[i].error and not seen[i].matches(each) for i, each in expected.items()):
                        comparison, mutated = prepared(verifier, path, old, mutant, unit.name)
                        found = comparison.compare([mutated])[0].verdict
                        tally[found] += 1
                        if found is not Verdict.DIFFERS:
                            print(
                                f"{found.value}: {path.name}:{node.lineno} {unit.name}: {new.source(node)} -> {text}",
                                flush=True,
                            )
    total = sum(tally.values())
    print(f"caught {tally[Verdict.DIFFERS]} of {total} ({tally[Verdict.DIFFERS] / total:.1%}); ", end="")
    print(", ".join(f"{each.value} {tally[each]}" for each in Verdict if each is not Verdict.DIFFERS))
    print(summary(seconds[1:]))  # the first function pays for importing torch


if __name__ == "__main__":
    main(Path(sys.argv[1]), int((sys.argv[2:] or [200])[0])) if sys.argv[1:] else sys.exit(__doc__)
