"""What the tuner keeps, against a trial whose counts and times follow from the text of each version."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from helpers import source, write_files
from torchlift.analysis.project.files import Project
from torchlift.api import FixClass, Hindrance
from torchlift.migrate.draft import Draft
from torchlift.migrate.results import HeldBack, Migration, SpoiltStep
from torchlift.migrate.tuning import Tuner
from torchlift.report.words.migration import held_back_text
from torchlift.rewrite.policy import Policy
from torchlift.verify import Compiling, NoGain, Profile, ProgramRun, Race, Side, Step, Unmeasured, no_progress
from torchlift.verify.judge.gains import Setback
from torchlift.verify.judge.programs import Ending
from torchlift.verify.judge.speed import Hitch
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.replies import Break, BreakKind
from torchlift.verify.worker.protocol.speed import Lap
from torchlift.workspace import open_workspace

TEXT = source(
    """
    import torch


    def loss(x: torch.Tensor):
        y = x.float() * 2
        if y.mean() > 0:
            y = y + 1
        return y[y > 0].sum()
    """
)
BRANCH, SELECTION = "if y.mean()", "y[y > 0]"
SCALARS, SHAPES, LINE = "capture_scalar", "capture_dynamic", "@torch.compile\n"
TRAINS = ProgramRun(steps=3)


class Trial:
    can_measure, backend = True, "inductor"

    def __init__(self, path, graphs, compiled, eager, fails, hindrances):
        self.path, self.graphs, self.compiled, self.eager, self.fails = path, graphs, compiled, eager, fails
        self.hindrances = hindrances

    def find(self, project):
        evidence = project.sources.observed.compiler
        evidence.traced = evidence.entries = {(self.path, "loss")}
        return Step(is_compiled_by_program=False)

    def count(self, project, _reference=None):
        text = project.text(self.path)
        assert LINE in text
        project.sources.observed.compiler.hindrances.setdefault((self.path, "loss"), set()).update(
            self.hindrances(text)
        )
        lines = [number for number, line in enumerate(text.split("\n"), 1) if BRANCH in line or SELECTION in line]
        lines = lines[: self.graphs(text) - 1]
        hitches = [Hitch(Break(BreakKind.OTHER, Place("a.py", line), "")) for line in lines]
        run = ProgramRun(Ending.FAILED, last_line="no kernel") if self.fails(text) else TRAINS
        places = {(self.path, line) for line in lines}
        return Profile(project, run, self.graphs(text), hitches, {(self.path, "loss")}, places, operators=10)

    def race(self, before, after, _reference):
        laps = (
            [Lap(self.eager(each.text(self.path)), self.compiled(each.text(self.path)))] * 5 for each in (before, after)
        )
        return Race(*map(Side, map(self.count, (before, after)), laps))


@pytest.fixture
def tuned(tmp_path):
    def tune(*, doubted=(), select=(), run=TRAINS, **behaviour):
        usual = {
            "graphs": lambda text: 1 + (BRANCH in text) + (SELECTION in text),
            "compiled": lambda _: 1.0,
            "eager": lambda _: 2.0,
            "fails": lambda _: False,
            "hindrances": lambda _: set(),
        }
        path = write_files(tmp_path, {"a.py": TEXT}) / "a.py"
        workspace, trial = open_workspace([tmp_path], select), Trial(path, **usual | behaviour)
        tuner = Tuner(SimpleNamespace(step_trial=lambda _: trial), Project(workspace.sources), no_progress)
        tuner.find_step()
        draft = Draft.of(workspace, Policy(frozenset(FixClass), sets_compiler=True), 1)
        assert not tuner.settle(draft, run)
        held = []
        while doubts := tuner.doubts(
            draft, [HeldBack(fix, NoGain(Setback.NO_BREAK_GONE)) for fix in draft.fixes if fix.rule in doubted]
        ):
            held += doubts
            draft = draft.without([each.diagnostic for each in doubts])
        draft, speed = tuner.finish(draft)
        reasons = {each.diagnostic.rule: held_back_text(each) for each in (*held, *tuner.dropped.values())}
        return SimpleNamespace(text=draft.files[path].text, speed=speed, held=reasons)

    return tune


def test_the_line_that_compiles_is_added_only_where_that_pays_beyond_noise(tuned):
    pays, ties = tuned(), tuned(compiled=lambda _: 1.95)
    assert (pays.speed.compiling, LINE in pays.text, pays.held) == (Compiling.ADDED, True, {})
    assert (ties.speed.compiling, LINE in ties.text, BRANCH in ties.text) == (Compiling.NOT_ADDED, False, False)


def test_the_one_rewrite_that_slows_the_compiled_step_is_rolled_back(tuned):
    result = tuned(compiled=lambda text: 1.0 if BRANCH in text else 1.5)
    assert result.held == {"graph-branch": "with it, the compiled step takes 1.50 times (1.50-1.50) as long"}
    assert BRANCH in result.text and SELECTION not in result.text and LINE in result.text


def test_a_rewrite_that_slows_the_eager_step_stays_only_if_the_step_is_compiled(tuned):
    def eager(text):
        return 2.0 if SELECTION in text else 3.0

    assert tuned(eager=eager).held == {}
    assert list(tuned(eager=eager, compiled=lambda _: 4.0).held) == ["graph-mask-reduction"]


def test_a_rewrite_with_which_compiling_fails_is_rolled_back(tuned):
    result = tuned(fails=lambda text: SELECTION not in text)
    assert result.held == {"graph-mask-reduction": "with it, once the step is compiled, it raises no kernel"}


def test_a_fix_that_gained_nothing_in_its_function_is_kept_if_the_step_needs_it(tuned):
    doubted = ("graph-branch", "graph-mask-reduction")
    assert tuned(doubted=doubted).held == {}
    assert list(tuned(doubted=doubted, graphs=lambda text: 1 + (BRANCH in text)).held) == ["graph-mask-reduction"]


def test_two_settings_that_only_help_together_are_found_though_one_hides_the_other(tuned):
    result = tuned(
        select=["compile"],
        graphs=lambda text: 1 if SCALARS in text and SHAPES in text else 3,
        hindrances=lambda text: (
            {Hindrance.DYNAMIC_SHAPE, Hindrance.CHANGING_SIZE} | ({Hindrance.VALUE_READ} if SHAPES in text else set())
        ),
    )
    assert SCALARS in result.text and SHAPES in result.text and "assume_static" not in result.text


def test_a_setting_that_saves_graphs_and_loses_time_is_dropped(tuned):
    result = tuned(
        graphs=lambda text: 1 if SCALARS in text else 2,
        hindrances=lambda _: {Hindrance.VALUE_READ},
        compiled=lambda text: 1.5 if SCALARS in text else 1.0,
    )
    assert SCALARS not in result.text and BRANCH not in result.text
    assert result.held == {"compile-scalars": "with it, the compiled step takes 1.50 times (1.50-1.50) as long"}


def test_the_break_that_a_rollback_brings_back_gets_its_own_lever(tuned):
    result = tuned(
        graphs=lambda text: 1 + (SELECTION in text and SHAPES not in text),
        hindrances=lambda text: {Hindrance.DYNAMIC_SHAPE} if SELECTION in text else set(),
        compiled=lambda text: 1.0 if SELECTION in text else 1.5,
    )
    assert list(result.held) == ["graph-mask-reduction"] and SHAPES in result.text


def test_a_program_that_wants_a_missing_gpu_is_not_timed_on_the_cpu(tuned):
    result = tuned(run=ProgramRun(steps=3, cuda=["a spot"]))
    assert result.speed is Unmeasured.NEEDS_GPU and LINE not in result.text


def test_a_setting_that_a_later_one_makes_needless_is_not_kept(tuned):
    result = tuned(
        graphs=lambda text: 1 if SHAPES in text else 2 if SCALARS in text else 3,
        hindrances=lambda text: {Hindrance.VALUE_READ} | ({Hindrance.DYNAMIC_SHAPE} if SCALARS in text else set()),
    )
    assert SHAPES in result.text and SCALARS not in result.text


def test_a_lever_that_only_helped_beside_a_dropped_one_goes_too(tuned):
    result = tuned(
        graphs=lambda text: 3 - (SCALARS in text) - (SCALARS in text and SHAPES in text),
        hindrances=lambda _: {Hindrance.VALUE_READ, Hindrance.DYNAMIC_SHAPE},
        compiled=lambda text: 1.5 if SCALARS in text else 1.0,
    )
    assert list(result.held) == ["compile-scalars"] and SHAPES not in result.text


def test_a_rolled_back_fix_is_reported_even_if_a_lever_hides_its_finding(tmp_path):
    path = write_files(tmp_path, {"a.py": TEXT}) / "a.py"
    draft = Draft.of(open_workspace([tmp_path], ()), Policy(), 1)
    spoilt, needless = draft.files[path].remaining
    held = {
        spoilt.key: HeldBack(spoilt, SpoiltStep(None)),
        needless.key: HeldBack(needless, NoGain(Setback.NO_BREAK_GONE)),
    }
    fenced = replace(draft.files[path], text=TEXT.replace("def", "@torch.compiler.disable\ndef"), remaining=[])
    migration = Migration(draft.files, [], held)
    migration.move_to({path: fenced}, draft.project, draft.project)
    (kept,) = migration.files[path].remaining
    assert kept.key == spoilt.key and BRANCH in fenced.text.split("\n")[kept.start[0] - 1]
