"""Runs the engine, the verifier and the command on text."""

import ast
import shlex
import subprocess
import sys
import textwrap
import warnings
from importlib import metadata
from pathlib import Path

import pytest
from click.testing import CliRunner

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project, Sources
from torchlift.analysis.project.requirements import parse_version
from torchlift.analysis.project.sightings import Seen, anchor_of
from torchlift.cli import main
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.rules import FixClass
from torchlift.verify import Options, Verifier

ROOT = Path("/project").resolve()
REPOSITORY = Path(__file__).resolve().parent.parent
#: For a command line. The `python` on the PATH need not have torch.
PYTHON = shlex.quote(sys.executable)
TORCH = parse_version(metadata.version("torch"))
IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn\nfrom torch.autograd import Variable\n\n"
SAFE = frozenset({FixClass.SAFE})
EVERYTHING = frozenset(FixClass) - {FixClass.MANUAL}


def needs_torch(major, minor):
    return pytest.mark.skipif((major, minor) > TORCH, reason=f"needs torch {major}.{minor}")


def source(text):
    return textwrap.dedent(text).lstrip("\n")


def project_of(files, root=ROOT):
    return Project(Sources(root, [], {root / name: text for name, text in files.items()}))


def rewrite_files(files, classes=EVERYTHING, rules=None):
    paths = [ROOT / name for name in files]
    results = rewrite(project_of(files), paths, rules or select_rules(), Policy(frozenset(classes), sets_compiler=True))
    assert [error for result in results.values() for error in result.errors] == []
    return {name: results[ROOT / name] for name in files}


def rewrite_text(text, classes=EVERYTHING, rules=None):
    return rewrite_files({"a.py": text}, classes, rules)["a.py"]


def without_imports(text):
    return "".join(line for line in text.splitlines(True) if not line.startswith(("import ", "from "))).lstrip("\n")


def fixed(body, classes=EVERYTHING):
    """The body after fixing, under the usual imports."""
    return without_imports(rewrite_text(IMPORTS + source(body), classes).text)


def findings(body):
    return [(each.rule, each.fix_class.value) for each in rewrite_text(IMPORTS + source(body), ()).remaining]


def load(text):
    namespace = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(compile(text, "<test>", "exec"), namespace)
    return namespace


def fixed_function(body, classes=EVERYTHING):
    """The function `f` after fixing, which must have changed it."""
    result = rewrite_text(IMPORTS + source(body), classes)
    assert result.is_changed, result.remaining
    return load(result.text)["f"]


def probed(body, **other_files):
    """What is inferred for the argument of `probe(...)`."""
    project = project_of({"a.py": IMPORTS + source(body), **{f"{k}.py": source(v) for k, v in other_files.items()}})
    calls = project.load(ROOT / "a.py").nodes(ast.Call)
    return Inference(project).value(next(c.args[0] for c in calls if getattr(c.func, "id", "") == "probe"))


def verify_files(old, new, root, **options):
    with Verifier(root, Options(**{"device": "cpu", "jobs": 1, **options})) as verifier:
        return verified_by(verifier, old, new, root)


def verified_by(verifier, old, new, root):
    """Results by file stem and function name."""
    results = verifier.verify(project_of(old, root), project_of(new, root), [root / name for name in new])
    return {(result.path.stem, result.name): result for result in results}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def run(*arguments, **options):
    """The command, in this process and the working folder."""
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False, **options)


def run_process(folder, *arguments, **options):
    command = [sys.executable, "-m", "torchlift", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)


def git(folder, *arguments, **options):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "core.autocrlf=false"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, **options).stdout


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "start")


def fixed_after_seeing(body, *seen):
    """The result of all fixes after a run. Each of `seen` is an expression's text, a drift or None, and a sighting."""
    project = project_of({"a.py": IMPORTS + source(body)})
    module = project.load(ROOT / "a.py")
    noted = project.sources.observed.sightings[module.path] = []
    for text, drift, sighting in seen:
        *_, node = (each for each in ast.walk(module.tree) if hasattr(each, "lineno") and module.source(each) == text)
        noted.append(Seen(drift, sighting, module.text, type(node), anchor_of(node, module)))
    result = rewrite(project, [module.path], select_rules(), Policy(EVERYTHING))[module.path]
    assert result.errors == []
    return result
