"""Records a release: `PYTHONPATH=CHECKOUT/src:CHECKOUT/codemods python tests/released/record.py`.

`given/` is the input. `surface/` and `stored/` are what the release made of it, and are never edited. They hold commit
a4b73b0. Record again only to add a later release's promises, once it passes these tests.
"""

import shutil
import tempfile
from pathlib import Path

import surface
import torchlift
from given_runs import STORED, given_project, private_diff, run_command


def record_surface(new_folder):
    surface.save("commands", surface.commands())
    surface.save("rules", surface.rules(new_folder()))
    surface.save("api", surface.public_api())
    surface.save("editors", surface.editors(Path(torchlift.__file__).parents[2]))
    surface.save("exit_codes", surface.exit_codes(new_folder()))
    surface.save("static_reports", surface.static_reports(new_folder()))
    surface.save("run_reports", surface.run_reports(new_folder()))


def record_stored(new_folder):
    shutil.rmtree(STORED, ignore_errors=True)
    STORED.mkdir()
    project = given_project(new_folder())
    (STORED / "report.json").write_text(run_command(project, "check", "--format", "json").stdout)
    run_command(project, "fix")
    # The folder's own `.gitignore` would keep it out of this repository.
    shutil.copytree(project / ".torchlift", STORED / "state", ignore=shutil.ignore_patterns(".gitignore"))
    (STORED / "private.diff").write_text(private_diff(new_folder()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for record in (record_surface, record_stored):
            record(lambda: Path(tempfile.mkdtemp(dir=scratch)))
