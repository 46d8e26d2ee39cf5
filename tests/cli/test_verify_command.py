import json
import shutil
from html.parser import HTMLParser

import pytest

from helpers import commit_all, git, run, run_process, write_files
from torchlift.versions import between_paths, since_revision

OLD = {
    "util.py": "def scale(x):\n    return x * 2\n",
    "net.py": "import torch\nfrom util import scale\n"
    "def f(x):\n    return scale(x).item() * x  # <script>alert(1)</script>\n",
}
NEW = {"util.py": "def scale(x):\n    return x + x\n", "net.py": OLD["net.py"].replace(".item()", "")}


def verdicts(folder):
    return {each["name"]: each["verdict"] for each in json.loads((folder / "r.json").read_text())["functions"]}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert not {"src", "href"} & dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_two_folders_and_the_page(here):
    write_files(here / "old", OLD), write_files(here / "new", NEW)
    result = run_process(here, "verify", "old", "new", "--report", "r.json", "--report", "r.html")
    assert result.returncode == 1 and verdicts(here) == {"scale": "equal", "f": "differs"}
    page = Page((here / "r.html").read_text())
    assert "script" not in page.tags and "<script>alert(1)</script>" in page.text
    assert all(part in page.text for part in ("+    return x + x", "Largest error", "Graph breaks before"))


def test_a_git_revision(here):
    commit_all(write_files(here, {**OLD, "stays.py": "import os\ndef g():\n    return os.sep\n"}))
    write_files(
        here, {"util.py": NEW["util.py"], "stays.py": "def g():\n    return os.sep\n", "more.py": "def h(): ...\n"}
    )
    before = git(here, "status", "--porcelain")
    result = run_process(here, "verify", "--base", "HEAD", "--report", here.parent / "r.json")
    assert verdicts(here.parent) == {"scale": "equal", "h": "not-run", "<module>": "differs"}
    assert "no longer imported" in result.stdout and git(here, "status", "--porcelain") == before


def test_the_same_version_needs_no_run(here):
    shutil.copytree(write_files(here / "old", OLD), here / "new")
    write_files(here / "new", {"util.py": "def scale(x):\n    '''Twice.'''\n    return (x * 2)  # so\n"})
    result = run("verify", "old", "new")
    assert result.exit_code == 0 and "No function differs" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.py"], "give OLD and NEW"),
        (["a.py", "gone.py"], "no such file"),
        (["a.py", "."], "both be files"),
        (["a.py", "bad.py"], "bad.py:1: not valid Python"),
        (["--base", "HEAD"], "needs a git repository"),
        (["a.py", "a.py", "--python", "nonesuch"], "not a Python interpreter"),
        (["a.py", "a.py", "--report", "r.txt"], "must end in"),
    ],
)
def test_a_wrong_call_names_its_cause(here, arguments, message):
    write_files(here, {"a.py": "x = 1\n", "bad.py": "def (\n"})
    result = run("verify", *arguments)
    assert result.exit_code == 2 and message in result.stderr


BODY = "def f(x):\n    y = x + 1\n    z = y * 2\n    return z\n"


@pytest.mark.parametrize("is_staged", [True, False])
def test_a_renamed_file_is_compared_with_its_old_self(here, is_staged):
    commit_all(write_files(here, {"a.py": BODY, "dropped.py": "def g():\n    return 1\n"}))
    (here / "a.py").unlink(), (here / "dropped.py").unlink()
    write_files(here, {"pkg/b.py": BODY.replace("* 2", "* 3"), "fresh.py": "def h():\n    return 2\n"})
    if is_staged:
        git(here, "add", "-A")
    versions = since_revision("HEAD", [])
    old_texts = {path.relative_to(here).as_posix(): versions.old.text(path) for path in versions.paths}
    assert old_texts == {"pkg/b.py": BODY, "dropped.py": "def g():\n    return 1\n", "fresh.py": ""}


def test_of_two_copies_only_the_closer_is_the_renamed_file(here):
    write_files(here / "old", {"a.py": BODY})
    write_files(here / "new", {"moved.py": BODY, "copy.py": BODY.replace("* 2", "* 3")})
    versions = between_paths(here / "old", here / "new")
    assert [(path.name, versions.old.text(path)) for path in versions.paths] == [("copy.py", "")]
