"""A task whose lines only moved is not run again."""

import pytest

from torchlift.verify.run.memory import Question, ReplyMemory
from torchlift.verify.worker.protocol.failures import Cause, Failure, Place
from torchlift.verify.worker.protocol.jobs import Compile, Conditions, Intent, Observe, Program
from torchlift.verify.worker.protocol.replies import Break, BreakKind, CompiledRun, CompileReport, Mode, Observation
from torchlift.verify.worker.protocol.snapshots import Literal, Part, Where

TEXT = "import torch\n\ndef f(x):\n    return x.item()\n"
MOVED = TEXT.replace("\n\n", "\n\n\n\n")
SETTING = "torch._dynamo.config.allow_rnn = True\n"
FILE = "models/a.py"


def program(text, **fields):
    return Program("a", "f", ".", {FILE: text, "other/a.py": TEXT}, {}, **fields)


def observing(text, **fields):
    return Observe(program(text, **fields), Conditions(), [])


def compiling(text):
    return Compile(program(text), Conditions(), [], "aot_eager")


def failure(line, file=FILE):
    return Failure(Cause.RAISED, "no", "TypeError", Place(file, line))


def after(first, reply, second):
    memory = ReplyMemory()
    memory.add(Question.of(first), reply)
    return memory.get(Question.of(second))


def test_the_lines_that_ran_and_those_of_failures_move():
    def reply(line):
        lines = frozenset({Place(FILE, line), Place("<fragment>", 4)})
        return [Observation({Where(Part.RESULT): Literal("(a.py:4)")}, lines), failure(line), failure(4, "other/a.py")]

    assert after(observing(TEXT), reply(4), observing(MOVED)) == reply(6)


def test_a_graph_break_moves():
    def reply(line):
        run = CompiledRun(failure(line), (Break(BreakKind.VALUE_READ, Place(FILE, line), "item"),))
        return CompileReport(Observation({}), {Mode.DEFAULT: run})

    assert after(compiling(TEXT), reply(4), compiling(MOVED)) == reply(6)


def test_a_comment_bears_on_a_run_only_if_it_gives_types():
    assert after(observing(TEXT), failure(4), observing("# A note.\n" + TEXT)) == failure(5)
    assert after(observing(TEXT), failure(4), observing("# type: (int) -> int\n" + TEXT)) is None


def test_a_compiler_setting_does_not_bear_on_an_eager_run():
    assert after(observing(SETTING + TEXT), failure(5), observing(TEXT)) == failure(4)


REPAIRS = {FILE: {4: frozenset({Intent.WRITES_LAND})}}


def test_a_repair_moves_with_its_line():
    moved = observing(MOVED, repairs={FILE: {6: REPAIRS[FILE][4]}})
    assert after(observing(TEXT, repairs=REPAIRS), failure(4), moved) == failure(6)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (observing(TEXT), observing(TEXT.replace("item", "sum"))),
        (compiling(TEXT), compiling(SETTING + TEXT)),
        (observing(TEXT, repairs=REPAIRS), observing(MOVED, repairs=REPAIRS)),
        (observing(f'TEXT = """{TEXT}"""'), observing(f'TEXT = """{MOVED}"""')),
    ],
)
def test_any_other_task_is_new(first, second):
    assert after(first, failure(4), second) is None


def copy_in(name, text=TEXT):
    program = Program(name, "f", name, {f"{name}/{name}.py": text}, {name: f"{name}/{name}"})
    return Question.about([program], None, surroundings="below .")


def test_a_copy_in_another_file_gets_the_answer_with_its_own_places():
    def reply(name, line):
        file = f"{name}/{name}.py"
        return Observation({}, frozenset({Place(file, line), Place(file, -4_000_000)})), failure(line, file)

    memory = ReplyMemory()
    memory.add(copy_in("a"), reply("a", 4))
    assert memory.get(copy_in("b", MOVED)) == reply("b", 6)


@pytest.mark.parametrize("use", ["__file__", "os.getcwd()", "pathlib.Path.cwd()"])
def test_a_copy_that_may_mind_its_place_is_run_again(use):
    text = TEXT.replace("x.item()", use)
    assert copy_in("a", text).digest != copy_in("b", text).digest
