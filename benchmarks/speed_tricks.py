"""What each speed trick buys: a whole command with the trick switched off, against the same with it on.

usage: speed_tricks.py [--instructions] [--repeats N] [--only TRICK]... FOLDER

The figure is the ratio of CPU time, off to on, start-up included. The two take turns, and the median ratio counts. The
row `nothing` switches nothing off, and so shows the noise. For a gain within it, `--instructions` counts instructions
under Valgrind instead. A trick that changes the output ends the run. Nothing is written to the folder.
"""

import argparse
import atexit
import enum
import gc
import importlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

CHECK, FIX = ("check", "--no-cache"), ("fix", "--diff")
#: Each trick's commands, and the function that switches it off.
TRICKS = {}


def trick(*commands):
    def register(switch_off):
        TRICKS[switch_off.__name__] = commands, switch_off
        return switch_off

    return register


def module(name):
    return importlib.import_module(f"torchlift.{name}")


def swap(old, new):
    """In every module that has imported it."""
    for name, each in list(sys.modules.items()):
        if name.startswith("torchlift"):
            vars(each).update({key: new for key, value in vars(each).items() if value is old})


def edit_rules(**changes):
    installed = module("rewrite.registry").installed_rules
    rules = tuple(replace(each, **changes) for each in installed())
    swap(installed, lambda: rules)


@trick(CHECK, FIX)
def nothing():
    pass


@trick(FIX)
def moving_functions_between_rounds():
    reparse = module("rewrite.reparsing").Reparse
    swap(reparse, lambda old, revision, may_take: reparse(old, revision, may_take=False))


@trick(FIX)
def costly_rules_last():
    module("rewrite.engine")._stages = lambda rules, accept, unfinished: [rules]


@trick(FIX)
def unfinished_rules_first():
    engine = module("rewrite.engine")
    stages = engine._stages
    engine._stages = lambda rules, accept, unfinished: stages(rules, accept, set())


@trick(FIX)
def inner_fixes_not_rendered():
    module("rewrite.edits").EditSet.covers = lambda self, start, end: False


@trick(FIX)
def primaries_without_their_surroundings():
    module("rewrite.render.fixes")._Renderer._fits_anywhere = lambda self, piece, node: False


@trick(CHECK)
def rules_waiting_for_a_run():
    module("analysis.project.observations").Observations.has_run = True


@trick(CHECK, FIX)
def collector_paused():
    gc.set_threshold = lambda *thresholds: None


@trick(CHECK)
def no_collection_at_exit():
    register = atexit.register
    atexit.register = lambda function, *rest: function if function is gc.freeze else register(function, *rest)


@trick(FIX)
def one_line_templates_without_libcst():
    module("rewrite.render.templates")._needs_libcst = lambda *arguments: True


@trick(FIX)
def template_caches():
    templates = module("rewrite.render.templates")
    for cached in (templates.free_names, templates.lay_out):
        swap(cached, cached.__wrapped__)


@trick(FIX)
def snippet_cache():
    cached = module("rewrite.render.snippets")._kept_statements
    swap(cached, cached.__wrapped__)


@trick(CHECK)
def rules_behind_if_text():
    edit_rules(if_text="")


@trick(CHECK)
def alternatives_searched_in_turn():
    swap(module("source.lexing").occurs, lambda pattern, text: re.search(pattern, text) is not None)


@trick(CHECK, FIX)
def line_starts_by_split():
    lines = module("source.lines")
    lines.Lines.starts.func = lambda self: [0, *(match.end() for match in lines.LINE_END.finditer(self.text))]


@trick(CHECK)
def parent_as_attrgetter():
    swap(module("analysis.syntax.tree").parent, lambda node: node._parent)


@trick(CHECK)
def cached_flag_operators():
    kind = module("api").Kind
    for name in ("__or__", "__and__", "__invert__", "__bool__"):
        setattr(kind, name, getattr(enum.IntFlag, name))


def run_without(name, arguments):
    """In the measured process. Both sides import the same modules first."""
    module(f"cli.{arguments[0]}")
    module("rewrite.registry").installed_rules()
    TRICKS[name][1]()
    module("cli").main([*arguments, "--jobs", "1"])


def cost(name, command, folder, count_instructions):
    """With what the command printed."""
    line = [sys.executable, str(Path(__file__).resolve()), "--without", name, *command]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        counts = Path(scratch, "counts")
        if count_instructions:
            valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--log-file={scratch}/log"]
            line = [*valgrind, f"--cachegrind-out-file={counts}", *line]
        environment = {**os.environ, "PYTHONHASHSEED": "0"}
        process = subprocess.Popen(line, cwd=folder, env=environment, stdout=output, stderr=output)
        usage = os.wait4(process.pid, 0)[2]
        output.seek(0)
        if count_instructions:
            return int(counts.read_text().rpartition("summary:")[2]), output.read()
        return usage.ru_utime + usage.ru_stime, output.read()


#: A count of instructions comes out the same each time.
first_cost = cache(cost)


def ratio(name, command, options):
    ratios = []
    with_all = first_cost if options.instructions else cost
    for _ in range(1 if options.instructions else options.repeats):
        on, expected = with_all("nothing", command, options.folder, options.instructions)
        off, printed = cost(name, command, options.folder, options.instructions)
        if printed != expected or b"Traceback" in printed:
            sys.exit(f"without {name}, {command[0]} fails or prints something else:\n{printed[-600:].decode()}")
        ratios.append(off / on)
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--instructions", action="store_true")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", action="append", choices=TRICKS, metavar="TRICK")
    options = parser.parse_args()
    for name in options.only or TRICKS:
        figures = (f"{command[0]} {ratio(name, command, options):.3f}" for command in TRICKS[name][0])
        print(f"{name:36} {'  '.join(figures)}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--without"]:
        run_without(sys.argv[2], sys.argv[3:])
    else:
        main()
