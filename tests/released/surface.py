"""Describes what users and their scripts can rely on, as facts about subjects, for whichever torchlift is imported."""

import dataclasses
import enum
import inspect
import json
import operator
import shutil
import signal
import subprocess
from collections import defaultdict

import click

from given_runs import COMMAND, GIVEN, HERE, given_project, run_command, with_private_rules
from torchlift import api
from torchlift.cli import main
from torchlift.verify import Compiled, Verdict

#: Starts a fact that is a demand on the caller. Such a fact may go, but no subject may gain one.
NEEDS = "needs "
#: The keys whose values a script would compare with a fixed word.
_CHOICES = {"version", "severity", "fix", "status", "verdict", "compile", "scope", "device", "backend", "mode", "level"}
_CHOICES |= {"columnKind", "uriBaseId", "$schema"}


def broken_promises(released, present):
    broken = []
    for subject, facts in released.items():
        if subject not in present:
            broken.append(f"{subject} is gone")
            continue
        for fact in facts:
            if not _still_holds(fact, present[subject]):
                broken.append(f"{subject} has lost: {fact}")
        for fact in present[subject]:
            if fact not in facts and fact.startswith(NEEDS):
                broken.append(f"{subject} now {fact}")
    return broken


def _still_holds(fact, facts):
    if fact.isdigit():  # an argument that had only a position may gain a name
        return any(each.split()[0] == fact for each in facts)
    return fact in facts or fact.startswith(NEEDS)


def load(name):
    rows = (line.partition(":") for line in (HERE / "surface" / f"{name}.txt").read_text().splitlines())
    return {subject: facts.strip().split("; ") if facts else [] for subject, _, facts in rows}


def save(name, surface):
    rows = (f"{subject}: {'; '.join(facts)}" if facts else subject for subject, facts in surface.items())
    (HERE / "surface" / f"{name}.txt").write_text("".join(f"{row}\n" for row in rows))


def commands():
    context = click.Context(main, **main.context_settings)
    surface = {"torchlift": [flag for each in main.get_params(context) for flag in sorted(each.opts)]}
    for name in main.list_commands(context):
        parameters = main.get_command(context, name).params
        surface[name] = [NEEDS + each.opts[0] for each in parameters if each.required]
        for parameter in parameters:
            if isinstance(parameter, click.Argument):
                surface[name].append("takes any number of arguments" if parameter.nargs < 0 else "takes an argument")
                continue
            for flag in parameter.opts:
                surface[f"{name} {flag}"] = list(_option_facts(parameter))
    return surface


def _option_facts(option):
    yield "flag" if option.is_flag else f"takes {option.type.name}"
    if option.multiple:
        yield "repeats"
    if not option.is_flag and isinstance(option.default, str | int | float):
        yield f"default {option.default}"
    for choice in getattr(option.type, "choices", ()):
        yield f"choice {choice}"


def rules(folder):
    def families(*flags):
        log = json.loads(run_command(folder, "check", "-", "--format", "sarif", *flags).stdout)
        return {each["id"]: each["properties"]["tags"][0] for each in log["runs"][0]["tool"]["driver"]["rules"]}

    listing = run_command(folder, "rules").stdout.partition("\n\n")[0]
    names, by_default = [line.split()[0] for line in listing.splitlines()], families()
    return {
        name: [f"family {family}", "on by default" if name in by_default else "only by name"]
        for name, family in families("--select", ",".join(names)).items()
    }


def public_api():
    surface = {}
    for name in api.__all__:
        surface |= described(name, getattr(api, name))
    return surface


def described(name, value):
    if inspect.ismodule(value):
        surface = {name: ["module"]}
        for member, each in vars(value).items():
            is_own = member.isupper() or getattr(each, "__module__", "").startswith("torchlift.")
            if is_own and not member.startswith("_"):
                surface |= described(f"{name}.{member}", each)
        return surface
    if inspect.isclass(value):
        return _described_class(name, value)
    if callable(value):
        return {name: ["function", *_parameter_facts(value)]}
    return {name: [type(value).__name__]}


def _described_class(name, owner):
    surface = {name: ["class"]}
    if issubclass(owner, enum.Enum):
        surface[name] = [base.__name__ for base in (enum.Enum, enum.Flag, int) if issubclass(owner, base)]
        surface |= {f"{name}.{member}": [f"= {each.value!r}"] for member, each in owner.__members__.items()}
    elif dataclasses.is_dataclass(owner):
        surface[name] += _parameter_facts(owner)
        surface |= {f"{name}.{field.name}": ["attribute"] for field in dataclasses.fields(owner)}
    elif issubclass(owner, tuple):
        surface[name] += _parameter_facts(owner)
    own = (member for base in owner.__mro__ if base.__module__.startswith("torchlift.") for member in vars(base))
    for member in own:
        subject = f"{name}.{member}"
        if member.startswith("_") or subject in surface:
            continue
        value = getattr(owner, member)
        surface |= described(subject, value) if callable(value) else {subject: ["attribute"]}
    return surface


def _parameter_facts(function):
    """`2 x` may be given second or by name, a bare `2` only second, and `x=1` is a default."""
    if isinstance(function, operator.attrgetter):  # it has no signature
        yield from ("1", f"{NEEDS}1")
        return
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*" if each.kind is each.VAR_POSITIONAL else "**"
            continue
        name = str(place) if each.kind is each.POSITIONAL_ONLY else each.name
        if each.kind is each.POSITIONAL_ONLY:
            yield name
        elif each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{place} {name}"
        if each.default is each.empty:
            yield NEEDS + (name if each.kind is each.KEYWORD_ONLY else str(place))
        else:
            yield f"{name}={_default(each.default)}"


def _default(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    return repr(sorted(map(_default, value))) if isinstance(value, frozenset) else repr(value)


def exit_codes(folder):
    (folder / "pyproject.toml").write_text("")
    (folder / "clean.py").write_text("x = 1\n")
    (folder / "broken.py").write_text("def (\n")
    calls = [
        *("--version", "rules", "rules no-such-rule", "no-such-command", "verify clean.py", "migrate missing.py"),
        *("check clean.py", "check old.py", "check broken.py", "check --no-such-flag", "check old.py --format github"),
        *("fix old.py --diff", "fix old.py", "fix broken.py", "review clean.py", "review old.py"),
    ]
    old, surface = "import torch\ny = torch.Tensor(1, 2)\n", {}
    for call in calls:
        (folder / "old.py").write_text(old)
        surface[call] = [f"exits {run_command(folder, *call.split()).returncode}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "review", "old.py"], cwd=folder, preexec_fn=_heed_ctrl_c, **pipes) as review:
        review.stdout.readline()
        review.send_signal(signal.SIGINT)
        surface["review old.py, then Ctrl-C"] = [f"exits {review.wait()}"]
    return surface


def _heed_ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def static_reports(folder):
    project, surface = given_project(folder), {}
    for form in ("json", "sarif"):
        surface |= shape(form, json.loads(run_command(project, "check", "--format", form).stdout))
    del surface["sarif.runs[].tool.driver.version"]
    return surface


def run_reports(folder):
    project, environment = shutil.copytree(GIVEN / "runs", folder / "runs"), with_private_rules(folder)
    # With a page among the reports, the original is compiled too.
    options = ["--device", "cpu", "--jobs", "2", "--report", "report.json", "--report", "report.html"]
    surface = {"verdicts": [each.value for each in Verdict], "compile statuses": [each.value for each in Compiled]}
    for command, *arguments in (["verify", "old", "new"], ["migrate", "model.py", "--repair"]):
        result = run_command(project, command, *arguments, *options, env=environment)
        surface[f"{command} command"] = [f"exits {result.returncode}"]
        surface |= shape(command, json.loads((project / "report.json").read_text()))
    return surface


def shape(name, document):
    """Each path into the JSON, with the types found there, or the values where they are a choice."""
    found = defaultdict(set)

    def visit(path, value):
        facts = found[path]
        if isinstance(value, dict):
            for key, each in value.items():
                visit(f"{path}.{key}", each)
        elif isinstance(value, list):
            facts.add("list")
            for each in value:
                visit(f"{path}[]", each)
        elif value is not None:
            facts.add(json.dumps(value) if path.rpartition(".")[2] in _CHOICES else type(value).__name__)

    visit(name, document)
    return {path: sorted(facts) for path, facts in found.items()}


def editors(checkout):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}})
    with subprocess.Popen([*COMMAND, "lsp", "--stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(f"Content-Length: {len(request)}\r\n\r\n{request}".encode())
        server.stdin.flush()
        headers = dict(line.decode().split(":", 1) for line in iter(server.stdout.readline, b"\r\n"))
        offered = json.loads(server.stdout.read(int(headers["Content-Length"])))["result"]["capabilities"]
    extension = json.loads((checkout / "editors/vscode/package.json").read_text())["contributes"]
    surface = {
        "server capabilities": sorted(offered),
        "server commands": offered["executeCommandProvider"]["commands"],
        "server code actions": offered["codeActionProvider"]["codeActionKinds"],
        "vscode commands": [each["command"] for each in extension["commands"]],
    }
    for name, setting in extension["configuration"]["properties"].items():
        surface[f"vscode setting {name}"] = [setting["type"], f"default {json.dumps(setting['default'])}"]
    return surface
