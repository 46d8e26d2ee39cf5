"""The verifier, as its users see it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.python2.runnable import WithNewSyntax
from torchlift.verify import kernels
from torchlift.verify.inputs.hindrances import note_hitches
from torchlift.verify.inputs.recordings import Recording
from torchlift.verify.inputs.targets import Planner, Repairs
from torchlift.verify.judge.programs import ProgramResult
from torchlift.verify.judge.verdicts import FunctionKey, FunctionResult
from torchlift.verify.run.session import Options, Session
from torchlift.verify.run.watching import Listener, Remark, record
from torchlift.verify.step_trial import StepTrial
from torchlift.verify.surveying import MOST_MODULES, Survey, forwards, survey_module
from torchlift.verify.two_versions import Comparison, Progress, in_parallel, no_progress
from torchlift.verify.whole_program import ProgramTrial
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.jobs import Device, Probe
from torchlift.verify.worker.protocol.replies import Accelerator, Break, Machine, Probed, Unavailable

_BACKENDS = ("aot_eager", "inductor")


@dataclass(frozen=True)
class Environment:
    """What the verdicts were reached on."""

    python: str
    torch: str
    #: None where none was used.
    accelerator: Accelerator | None
    old_torch: str | None

    @property
    def gpu(self) -> str | None:
        used = self.accelerator
        return used.name if used and Device.of_accelerator(used.kind).is_gpu else None


class Verifier:
    """Owns the workers, the scratch folder and the recording of one run, until its `with` block ends.

    It starts nothing until something has to run. `other_paths` are the user's too, and are kept from changing as
    `root` is. All methods may raise UsageError.
    """

    def __init__(self, root: Path, options: Options, other_paths: Sequence[Path] = ()) -> None:
        self.options = options
        #: How the user's program went, once `verify` has been asked to run it.
        self.program: ProgramResult | None = None
        self._remarks: list[Remark] = []
        self._trial: ProgramTrial | None = None
        self._session = Session(root, options, other_paths)
        self._recording = Recording()
        self._has_recorded = False

    def __enter__(self) -> Verifier:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def cancel(self) -> None:
        """From any thread. The one that is verifying ends with KeyboardInterrupt."""
        self._session.stop()

    def check_request(self) -> None:
        """Fails at once where the options ask for something that is not there, even if nothing needs running."""
        options = self.options
        if options.device not in ("auto", "cpu") or options.backend or options.python or options.old_python:
            self._session.start()

    def verify(
        self,
        old: Project,
        new: Project,
        paths: Sequence[Path],
        *,
        only: str | None = None,
        runs_program: bool = False,
        progress: Progress = no_progress,
    ) -> list[FunctionResult]:
        """Records the new version if that is due, then compares and compiles the changed functions in `paths`.

        With `only`, just the function of that name, whether or not it changed.
        """
        comparison = self.between(old, new, progress=progress)
        units = comparison.changed(paths)
        if only is not None:
            wholes = (comparison.whole((path, only)) for path in paths)
            units = [unit for unit in units if unit.name == only] or [unit for unit in wholes if unit]
        if self.wants_recording:
            wanted = [(unit.path, unit.name) for unit in units]
            if runs_program and self.options.commands:
                self.trial(progress).record(new, wanted)
                self.program = self.trial(progress).verify(old, new)
            self.record(new, wanted)
            old.sources.observed.variables = self._recording.variables
            comparison = self.between(old, new, progress=progress)
        results = comparison.excuse_own_state(units, comparison.compare(units, gives_examples=True))
        comparison.compile(results)
        if only is None:
            comparison.check_imports(paths, results)
        return results

    def between(
        self, old: Project | Inference, new: Project, repairs: Repairs | None = None, progress: Progress = no_progress
    ) -> Comparison:
        """For those who take the steps of `verify` one by one. Both projects have the same root."""
        original = old if isinstance(old, Inference) else Inference(WithNewSyntax(old))
        planner = Planner(original, Inference(WithNewSyntax(new)), repairs or {})
        return Comparison(self._session, planner, self._recording.calls, progress)

    def trial(self, progress: Progress = no_progress) -> ProgramTrial:
        """For running the user's commands as a program. `record` then leaves them out."""
        if self._trial is None:
            self._trial = ProgramTrial(self._session, progress, self._take_recording)
        return self._trial

    def step_trial(self, progress: Progress = no_progress) -> StepTrial:
        """For compiling and timing the step of that program."""
        return StepTrial(self._session, progress)

    def survey(
        self, project: Project, paths: Sequence[Path], compiled: Sequence[FunctionResult], progress: Progress
    ) -> Survey:
        """Compiles each module in these files that can be built.

        What hinders those, and the functions that are `compiled` already, is left for rules to ask.
        """
        inference = Inference(project)
        planner, survey = Planner(inference, inference, {}), Survey(project)
        keys = forwards(planner, paths)
        keys, survey.untried = keys[:MOST_MODULES], len(keys[MOST_MODULES:])
        if keys:
            self._session.start()
        tasks = [partial(survey_module, self._session, planner, key) for key in keys]
        found = in_parallel(self._session, progress, "Compiling modules", tasks)
        survey.compiled = list(filter(None, found))
        survey.unbuilt = [key for key, each in zip(keys, found, strict=True) if each is None]
        causes = [hitch.cause for each in survey.compiled for hitch in each.hitches]
        breaks = (each.cause for result in compiled for each in result.compilation.breaks)
        note_hitches(project, [*causes, *(each for each in breaks if isinstance(each, Break))])
        return survey

    @property
    def remarks(self) -> list[Remark]:
        unprotected = self._trial.unprotected if self._trial else None
        return list(dict.fromkeys([*self._remarks, *filter(None, [unprotected])]))

    @property
    def wants_recording(self) -> bool:
        """Whether the user gave commands or examples that have not been run."""
        return not self._has_recorded and bool(self.options.commands or self._session.examples)

    def record(self, project: Project, wanted: Collection[FunctionKey]) -> None:
        """Runs the user's commands on this version, once, even if they fail.

        Later comparisons replay their calls, and inference in the project learns what the variables held.
        `wanted` are the functions whose calls are waited for.
        """
        self._has_recorded = True
        commands = () if self._trial else self.options.commands
        if commands or self._session.examples:
            listener = Listener(project, wanted)
            listener.recording, earlier = self._recording, self._remarks
            unprotected = record(self._session, project, listener, commands)
            self._take_recording(listener)
            self._remarks = [*earlier, *self._remarks, *filter(None, [unprotected])]

    def _take_recording(self, listener: Listener) -> None:
        self._recording, self._remarks = listener.recording, [*listener.runs]
        listener.functions.project.sources.observed.variables = self._recording.variables

    def observe_operators(self, inference: Inference, paths: list[Path]) -> None:
        """Runs the callers of custom operators in these files, so that rules can ask what those operators give."""
        planner = Planner(inference, inference, {})
        found = kernels.find_operators(self._session, planner, paths, self._recording.calls)
        inference.project.sources.observed.operators |= found

    @property
    def machine(self) -> Machine:
        return self._session.machine

    @property
    def python(self) -> str:
        """The interpreter that runs the new version."""
        return self._session.new_pool.python

    @property
    def environment(self) -> Environment:
        session = self._session
        accelerator = session.machine.accelerator if session.device.is_accelerator else None
        old_torch = session.old_machine.torch if self.options.old_python else None
        return Environment(session.machine.python, session.machine.torch, accelerator, old_torch)

    def probe(self) -> Iterator[tuple[Probe, Probed | Unavailable | Failure]]:
        """Compiles a small function on each device, with each usual backend."""
        for device in dict.fromkeys([Device.CPU, self._session.device]):
            for backend in _BACKENDS[:1] if device is Device.OTHER else _BACKENDS:
                yield (task := Probe(device, backend)), self._session.run(task)
