"""The manual's page on writing rules, followed to the letter."""

import ast
import os
import re
import subprocess
import sys

import pytest

from helpers import REPOSITORY, run_process, write_files
from torchlift.api import Finding, Fix, check_examples, replace, rule


def test_the_pages_rule_is_installed_tested_and_used(tmp_path):
    page = (REPOSITORY / "docs/writing-rules.md").read_text("utf-8")
    files = dict(re.findall(r"^`([\w./]+)`:\n\n```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    package, site = write_files(tmp_path / "package", files), tmp_path / "site"
    assert len(files) == 3 and set(re.findall(r"from (torchlift\S*)", "".join(files.values()))) == {"torchlift.api"}
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, package], check=True)
    search_path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    tested = subprocess.run([sys.executable, "-m", "pytest"], cwd=package, env=environment, capture_output=True)
    assert b"2 passed" in tested.stdout, tested.stdout

    project = write_files(tmp_path / "project", {"a.py": "import torch\ny = torch.rand(3) ** 0.5, 2 ** 0.5\n"})
    assert "house-sqrt 1" in run_process(project, "fix", "--select", "house", env=environment).stdout
    assert "torch.rand(3).sqrt(), 2 ** 0.5" in (project / "a.py").read_text()


@pytest.mark.parametrize(
    ("doc", "message"),
    [
        ("No example.", "has no example"),
        ("Before:\n    y = +x\nAfter:\n    y = -x", "gives\ny = x\nand should give\ny = -x"),
        ("Before:\n    y = +x\nAfter (repair):\n    y = x", "is safe, and should be repair"),
        ("Reports:\n    y = x", "is left alone, and should be manual"),
        ("Reports:\n    y = +1", "AttributeError"),
    ],
)
def test_a_wrong_example_fails_and_says_how(doc, message):
    def own_plus(node, context):
        return Finding(node.operand.id, fix=Fix([replace(node, "$x", x=node.operand)]))

    own_plus.__doc__ = f"A summary.\n\n{doc}"
    with pytest.raises(AssertionError, match=message):
        check_examples(rule(ast.UnaryOp)(own_plus))
