"""Reading, finding and saving files, through the command."""

import json
import os
import stat

import pytest

from helpers import commit_all, git, run, run_process, write_files
from torchlift.source import files

OLD = "import torch\ny = torch.Tensor(1, 2)\n"
NEW = "import torch\ny = torch.empty(1, 2)\n"
SAVED_AS = {
    "bom": lambda text: b"\xef\xbb\xbf" + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 1).encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}z = 'é'\n".encode("latin-1"),
    "gbk": lambda text: f"# -*- coding: gbk -*-\n{text.replace('y =', '张量 =')}".encode("gbk"),
    "no last newline": lambda text: text.rstrip().encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "wide text before": lambda text: text.replace("y =", "z = '张😀'; y =").encode(),
    "continued": lambda text: text.replace("y = ", "y = \\\n\t").encode(),
    "tabs": lambda text: text.replace("y =", "if 1:\n\tif 2:\n\t\ty =").encode(),
    "form feed": lambda text: text.replace("\n", "\n\x0c\n", 1).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_fix_lands_and_every_other_byte_stays(here, form):
    write_files(here, {"a.py": SAVED_AS[form](OLD)})
    assert run("fix").exit_code == 0
    assert (here / "a.py").read_bytes() == SAVED_AS[form](NEW)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", ["a.py", "my modèle/a b.py"])
def test_git_applies_the_diff(here, form, name):
    commit_all(write_files(here, {name: SAVED_AS[form](OLD)}))
    result = run("fix", "--diff")
    assert result.exit_code == 1 and git(here, "status", "--porcelain") == b""
    git(here, "apply", "--whitespace=nowarn", input=result.stdout_bytes)
    assert (here / name).read_bytes() == SAVED_AS[form](NEW)


@pytest.mark.parametrize("applied_in", ["code", "."])
@pytest.mark.parametrize("name", ["a.py", "é b/a b.py", 'a"b.py'])
def test_git_applies_a_diff_made_in_a_subfolder_to_the_right_file(here, monkeypatch, applied_in, name):
    commit_all(write_files(here, {f"code/{name}": OLD, name: OLD, f"code/code/{name}": "x = 1\n"}))
    monkeypatch.chdir(here / "code")
    git(here / applied_in, "apply", input=run("fix", "--diff").stdout_bytes)
    assert ((here / "code" / name).read_text(), (here / name).read_text()) == (NEW, OLD)


@pytest.mark.parametrize("is_in_git", [True, False])
def test_a_diff_that_reaches_outside_the_working_folder_says_where_it_applies(here, monkeypatch, is_in_git):
    write_files(here, {"code/a.py": OLD, "a.py": OLD})
    if is_in_git:
        commit_all(here)
    monkeypatch.chdir(here / "code")
    result = run("fix", "--diff", "..")
    assert f"run `git apply` in {here}\n" in result.stderr
    git(here, "apply", input=result.stdout_bytes)
    assert (here / "code/a.py").read_text() == (here / "a.py").read_text() == NEW


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x = 1\ndef f(:\n", "bad.py:2: not valid Python"),
        (b"x = 1\ny = '\xe9'\n", "bad.py:2: byte 0xe9 is not valid utf-8"),
        (b"\n\x00\x01", "bad.py:2: binary content"),
        (b"# coding: nonesuch\n", "bad.py:1: unknown encoding"),
        ("x = 1".encode("utf-16"), "UTF-16"),
        (b"x = " + b"(" * 500 + b")" * 500, "bad.py:1: not valid Python"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_go_on(here, content, message):
    write_files(here, {"bad.py": content, "good.py": OLD})
    result = run("fix")
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert (here / "bad.py").read_bytes() == content and (here / "good.py").read_text() == NEW


@pytest.mark.parametrize("command", ["check", "fix"])
@pytest.mark.parametrize(
    "text",
    [
        "y = torch.Tensor(1, 2)" + ".abs()" * 900,
        "y = torch.Tensor(1, 2)" + " + x" * 50_000,
        "y = " + "-" * 2500 + "torch.Tensor(1, 2)",
        "y = torch.Tensor(1, 2)" + "[0]" * 2500,
    ],
    ids=["calls", "sum", "signs", "items"],
)
def test_nesting_beyond_the_limit_is_refused_in_one_line(here, command, text):
    write_files(here, {"deep.py": f"import torch\n{text}\n", "good.py": OLD})
    result = run(command)
    assert result.exit_code == 2 and "nested" in result.stderr and result.stderr.count("\n") == 1


def test_nesting_within_the_limit_is_fixed(here):
    body = "def forward(x: torch.Tensor):\n    y = torch.Tensor(1, 2){}\n    if y.sum(){} > 0:\n        print(1)\n"
    text = "import torch\n" + body.format(".abs()" * 400, " + x" * 600) + "    return y\n"
    write_files(here, {"a.py": text})
    assert run("fix").stderr == ""
    assert (here / "a.py").read_text() == text.replace("torch.Tensor(1", "torch.empty(1")


def test_a_file_beyond_the_size_limit_is_refused_unread(here):
    with open(here / "huge.py", "wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    assert "huge.py: larger than the limit of 16 MiB" in run("check").stderr


def test_a_locale_that_knows_only_ascii_changes_nothing(here):
    write_files(here, {"modèle.py": f"{OLD}z = torch.LongTensor(é)\n"})
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in ("check", "check", "fix"):
        done = run_process(here, command, env=environment)
        assert (done.returncode, done.stderr) == (1, "")
    assert (here / "modèle.py").read_text("utf-8").startswith(NEW)


def test_a_missing_path_is_named_and_the_rest_go_on(here):
    write_files(here, {"a.py": OLD})
    result = run("fix", "a.py", "gone.py")
    assert result.exit_code == 2 and "gone.py: no such file" in result.stderr
    assert (here / "a.py").read_text() == NEW


def test_what_is_ignored_or_foreign_is_not_walked(here):
    skipped = ["build/a.py", "sub/gen_a.py", "env/lib/a.py", ".git/a.py", "old/a.py"]
    configuration = {".gitignore": "build/\n", "sub/.gitignore": "gen_*\n!gen_keep.py\n", "env/pyvenv.cfg": ""}
    write_files(here, {"pyproject.toml": "[tool.torchlift]\nexclude = ['old']\n", **configuration})
    write_files(here, dict.fromkeys([*skipped, "sub/gen_keep.py"], OLD))
    (here / "sub/loop").symlink_to(here)
    assert [each["path"] for each in json.loads(run("check", "--format", "json").stdout)["findings"]] == [
        "sub/gen_keep.py"
    ]
    assert run("check", "build/a.py").exit_code == 1


def test_modes_and_links_survive(here):
    write_files(here, {"real.py": OLD})
    (here / "real.py").chmod(0o751)
    (here / "link.py").symlink_to("real.py")
    run("fix", "link.py")
    assert (here / "link.py").is_symlink() and (here / "real.py").read_text() == NEW
    assert stat.S_IMODE((here / "real.py").stat().st_mode) == 0o751


def test_a_read_only_file_is_left(here):
    write_files(here, {"a.py": OLD})
    (here / "a.py").chmod(0o444)
    result = run("fix")
    assert result.exit_code == 2 and "read-only" in result.stderr and (here / "a.py").read_text() == OLD


def test_only_what_git_could_not_restore_is_backed_up(here):
    commit_all(write_files(here, {"clean.py": OLD, "sub dir/edited.py": OLD}))
    write_files(here, {"sub dir/edited.py": OLD + "# mine\n", "new.py": OLD})
    summary = run("fix").stdout
    (backup,) = here.glob(".torchlift/backups/*/files")
    assert backup.relative_to(here).as_posix() in summary
    kept = {path.relative_to(backup).as_posix(): path.read_text() for path in backup.rglob("*.py")}
    assert kept == {"sub dir/edited.py": OLD + "# mine\n", "new.py": OLD}
    assert b".torchlift" not in git(here, "status", "--porcelain")


def test_backups_follow_what_git_would_write_through_filters_and_inner_repositories(here):
    crlf = OLD.replace("\n", "\r\n")
    restorable = {"crlf/a.py": crlf, "sub dir/é.py": OLD, "z.py": OLD.rstrip()}
    odd = {"crlf/saved_with_lf.py": OLD, "two\nlines.py": OLD, " indented.py": OLD}
    commit_all(write_files(here, {".gitattributes": "crlf/* text eol=crlf\n", **restorable, **odd}))
    commit_all(write_files(here / "inner", {"b.py": OLD}))
    run("fix")
    backups = next((here / ".torchlift" / "backups").iterdir()) / "files"
    assert {path.relative_to(backups).as_posix() for path in backups.rglob("*.py")} == set(odd)
    assert all("empty" in (here / name).read_text() for name in (*restorable, *odd, "inner/b.py"))
