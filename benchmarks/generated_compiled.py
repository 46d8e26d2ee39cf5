"""Compiles the generated programs whose fixes put code under `is_compiling()`, and judges them on hostile values.

It exits with 1 if one compiles, and then gives other results or gradients than its original on finite inputs.
"""

import argparse
import sys
from collections import Counter
from itertools import islice

import torch

from generated.compiled import DoesNotCompile, change_once_compiled
from generated.inputs import Values
from generated.patterns import PATTERNS
from generated.rewriting import versions_of
from generated.trial import Command, Fault, programs_that_run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200, metavar="N", help="how many to compile")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--select", default="graph", metavar="NAMES", help="only the patterns of these rules")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    patterns = [each for each in PATTERNS if each.rule.startswith(tuple(arguments.select.split(",")))]
    rewritten = ((each, versions_of(each.text).unsafe) for each, _ in programs_that_run(patterns, arguments.seed))
    outcomes = Counter[str]()
    for program, text in islice((each for each in rewritten if "is_compiling()" in each[1]), arguments.programs):
        try:
            change = change_once_compiled(program.meant, text)
        except DoesNotCompile:
            outcomes["do not compile"] += 1
            continue
        if change is None:
            outcomes["agree"] += 1
        elif change.call.x.values is Values.ONE_NAN:
            outcomes["differ only on a NaN"] += 1
        else:
            outcomes["wrong"] += 1
            print(Fault(Command.UNSAFE, program, text, change), flush=True)
    for each in ("agree", "differ only on a NaN", "wrong", "do not compile"):
        print(outcomes[each], each)
    return int(bool(outcomes["wrong"]))


if __name__ == "__main__":
    sys.exit(main())
