"""Every example in a rule's docstring is checked as text, and run."""

import json

import pytest

from helpers import (
    EVERYTHING,
    IMPORTS,
    ROOT,
    TORCH,
    project_of,
    rewrite_text,
    run_process,
    without_imports,
    write_files,
)
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.examples import examples
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import installed_rules

DEVELOPED_ON = (2, 13)
EXAMPLES = {
    f"{rule.name}-{number}".replace("-", "_"): (rule, example)
    for rule in installed_rules()
    for number, example in enumerate(examples(rule), 1)
}
#: No verdict covers a fix for Python 2; test_python2.py compares those with what Python 2 gave.
FIXING = [
    name for name, (rule, example) in EXAMPLES.items() if example.after != example.before and rule.family != "python2"
]


@pytest.mark.parametrize("rule", installed_rules(), ids=lambda rule: rule.name)
def test_a_rule_explains_itself_with_an_example(rule):
    assert rule.summary.endswith(".")
    # These answer what a run showed, or need several files; test_compile_rules.py and test_python2.py supply that.
    needs_more = rule.family == "compile" or rule.name in ("python2-leftover", "python2-relative-import")
    assert any(example.fix_class for example in examples(rule)) or needs_more


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_its_text_and_class_once(name):
    rule, example = EXAMPLES[name]
    result = rewrite_text(IMPORTS + example.before, rules=[rule])
    assert without_imports(result.text) == example.after
    assert {each.fix_class for each in result.applied + result.remaining} == {example.fix_class} - {None}
    assert not rewrite_text(result.text, rules=[rule]).is_changed


@pytest.fixture(scope="module")
def migration(tmp_path_factory):
    settings = [name for name in FIXING if "_dynamo.config" in EXAMPLES[name][1].after]
    report = {"functions": [], "findings": [], "fixes": []}
    for names, flags in (([name for name in FIXING if name not in settings], []), (settings, ["--compile"])):
        folder = tmp_path_factory.mktemp("examples")
        write_files(folder, {f"{name}.py": IMPORTS + EXAMPLES[name][1].before for name in names})
        run_process(folder, "migrate", "--repair", "--device", "cpu", "--report", "report.json", *flags)
        for key, entries in report.items():
            entries += json.loads((folder / "report.json").read_text())[key]
    return report


@pytest.mark.parametrize("name", FIXING)
def test_an_example_runs_and_keeps_its_fix(migration, name):
    rule, example = EXAMPLES[name]
    held = [each["held_back"] for each in migration["findings"] if each["path"] == f"{name}.py" and each["held_back"]]
    if TORCH < DEVELOPED_ON:
        project = project_of({"a.py": IMPORTS + example.before})
        project.sources.target_torch = TORCH
        if not rewrite(project, [ROOT / "a.py"], [rule], Policy(EVERYTHING, sets_compiler=True))[
            ROOT / "a.py"
        ].is_changed:
            pytest.skip("the rule makes no claim for this torch")
        # These ran, and agreed with the original; it is only an older Dynamo that makes nothing of them.
        if held and all(
            each["reason"].startswith(("it removes no graph", "with it, compiling fails")) for each in held
        ):
            return
    verdicts = [each for each in migration["functions"] if each["path"] == f"{name}.py"]
    # Pretrained weights are a download, which the verifier never starts.
    expected = ("not-run",) if "pretrained=True" in example.before else ("equal", "repaired")
    assert held == [] and verdicts and all(each["verdict"] in expected for each in verdicts), verdicts
    assert TORCH < DEVELOPED_ON or all(each["compile"] != "wrong" for each in verdicts)
    assert rule.name in {each["rule"] for each in migration["fixes"] if each["path"] == f"{name}.py"}
