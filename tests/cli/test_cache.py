"""A repeat `check` gives what a cold one gives, and redoes only what an edit can have changed."""

import json
import random
import sqlite3

import pytest

from grouped import OLD_FUNCTION
from helpers import run, write_files
from torchlift import cache, workspace

HEAD = "import numpy as np\nimport torch\n"
VERSIONS = {
    "stats.py": [
        HEAD + "def centre(x):\n    return x - np.mean(x)\n",
        HEAD + "def centre(x):\n    return x - np.median(x)\n",
        HEAD + "def centre(x:\n",
    ],
    "train.py": [
        HEAD + "from stats import centre\ncentre(np.ones(3))\n",
        HEAD + "from stats import centre\ncentre(torch.ones(3))\n",
        HEAD + "import stats\n",
        HEAD + "import stats\nstats.centre(torch.ones(3))\n",
        HEAD,
    ],
    "kinds.py": [HEAD + "Make = list\n", HEAD + "Make = torch.FloatTensor\n", HEAD + "Make = list\nb = x.byte()\n"],
    "model.py": [HEAD + "from kinds import *\ny = Make(2, 3)\n", HEAD + "import stats, kinds\ny = kinds.Make(2)\n"],
    "apart.py": [HEAD + "y = torch.Tensor(1, 2)\n", HEAD + "\ny = torch.Tensor(1, 2)  # é\n"],
}
START = {name: texts[0] for name, texts in VERSIONS.items()}


def checked(*flags):
    result = run("check", "--format", "json", *flags)
    return result.exit_code, json.loads(result.stdout)


@pytest.fixture
def analysed(monkeypatch):
    names, rewrite = [], workspace.rewrite

    def noting(project, paths, *rest, **named):
        names.extend(path.name for path in paths)
        return rewrite(project, paths, *rest, **named)

    monkeypatch.setattr(workspace, "rewrite", noting)
    return names


@pytest.mark.parametrize("seed", range(4))
def test_after_any_edits_the_findings_are_those_of_a_cold_run(here, seed):
    write_files(here, {"pyproject.toml": "", **START})
    generator, seen = random.Random(seed), set()
    for _ in range(25):
        for name in generator.sample(sorted(VERSIONS), generator.choice([1, 1, 2])):
            write_files(here, {name: generator.choice(VERSIONS[name])})
            if name != "stats.py" and generator.random() < 0.25:
                (here / name).unlink()
        flags = generator.choice([[], [], [], ["stats.py"], ["--select", "numpy"]])
        assert checked(*flags) == checked("--no-cache", *flags)
        seen.add(json.dumps(checked("--no-cache")))
    assert len(seen) > 3


def test_an_edit_redoes_the_files_that_rest_on_it_and_no_others(here, analysed):
    write_files(here, START)
    checked()
    analysed.clear()
    checked()
    assert analysed == []
    write_files(here, {"train.py": VERSIONS["train.py"][1]})
    assert "stats.py" in {each["path"] for each in checked()[1]["findings"]}
    assert sorted(analysed) == ["stats.py", "train.py"]


FLOAT, LIST = HEAD + "Make = torch.FloatTensor\n", "Make = list\n"
USER = HEAD + "from kinds import Make\ny = Make(2, 3)\n"
CENTRE = VERSIONS["stats.py"][0]
#: A project, and the files whose coming or going changes what is found in the others.
ADDITIONS = {
    "a caller": ({"stats.py": CENTRE}, {"train.py": VERSIONS["train.py"][1]}),
    "what is imported": ({"use.py": USER}, {"kinds.py": FLOAT}),
    "a nearer module": ({"a/use.py": USER, "kinds.py": FLOAT}, {"a/kinds.py": LIST}),
    "a package in a module's place": ({"use.py": USER, "kinds.py": FLOAT}, {"kinds/__init__.py": LIST}),
    "a second module of the name": ({"a/use.py": USER, "b/kinds.py": FLOAT}, {"c/kinds.py": LIST}),
    "a folder that becomes a package": (
        {"a/use.py": USER, "a/kinds.py": FLOAT, "kinds.py": LIST},
        {"a/__init__.py": ""},
    ),
    "a link between two files": (
        {"stats.py": CENTRE, "train.py": HEAD + "from every import *\ncentre(torch.ones(3))\n"},
        {"every.py": "from stats import *\n"},
    ),
    "a package around an implicit import": (
        {"lib/a.py": "import b\nprint b\n", "lib/b.py": "", "main.py": "load('lib.a')\n"},
        {"lib/__init__.py": ""},
    ),
    "a file that only names a package": (
        {"lib/a.py": "import b\nprint b\n", "lib/b.py": "", "lib/__init__.py": ""},
        {"main.py": "load('lib.a')\n"},
    ),
    "a submodule that nothing imports": (
        {"use.py": HEAD + "import lib\ny = np.mean(lib.data.x)\n", "lib/__init__.py": ""},
        {"lib/data.py": HEAD + "x = torch.ones(3)\n"},
    ),
}


@pytest.mark.parametrize("case", ADDITIONS)
def test_a_file_that_comes_or_goes_changes_the_findings_as_in_a_cold_run(here, case):
    files, added = ADDITIONS[case]
    write_files(here, {"pyproject.toml": "", **files})
    before = checked(*files)
    write_files(here, added)
    assert checked(*files) == checked("--no-cache", *files) != before
    for name in added:
        (here / name).unlink()
    assert checked(*files) == before


@pytest.mark.parametrize("case", ["a submodule that nothing imports", "a file that only names a package"])
def test_an_edit_to_a_file_that_no_import_links_is_noticed(here, case):
    files, added = ADDITIONS[case]
    write_files(here, files | added)
    before = checked()
    write_files(here, dict.fromkeys(added, "x = [1]\n"))
    assert checked() == checked("--no-cache") != before


def test_a_file_that_comes_or_goes_redoes_only_what_it_imports(here, analysed):
    write_files(here, START | {"model.py": VERSIONS["model.py"][1]})
    checked()
    for change in (lambda path: path.write_text("import kinds\n"), lambda path: path.unlink()):
        analysed.clear()
        change(here / "added.py")
        checked()
        assert set(analysed) - {"added.py"} == {"kinds.py"}


def test_a_cache_with_other_tables_is_rebuilt(here, analysed):
    write_files(here, START | {".torchlift/.gitignore": "*"})
    database = sqlite3.connect(here / ".torchlift" / "cache.sqlite")
    database.executescript("CREATE TABLE state (fingerprint TEXT); CREATE TABLE files (number INTEGER PRIMARY KEY);")
    database.close()
    expected = checked()
    analysed.clear()
    assert checked() == expected and analysed == []


@pytest.mark.parametrize(
    "damage", [lambda data: b"junk", lambda data: data[:5000], lambda data: data.replace(b"x\x01", b"xx")]
)
def test_a_damaged_cache_is_rebuilt(here, analysed, damage):
    write_files(here, START)
    expected, path = checked(), here / ".torchlift" / "cache.sqlite"
    path.write_bytes(damage(path.read_bytes()))
    assert checked() == expected
    analysed.clear()
    assert checked() == expected and analysed == []


def test_a_cached_finding_has_all_its_fields(here, analysed):
    write_files(here, OLD_FUNCTION | {"lost.py": HEAD + "x = torch.ones(3)\nx[x < 0].zero_()\n"})
    fresh = cache.cached_findings(workspace.open_workspace([]), 1)
    analysed.clear()
    assert cache.cached_findings(workspace.open_workspace([]), 1) == fresh and analysed == []
    assert fresh[here / "net.py"].remaining[0].group and fresh[here / "lost.py"].remaining[0].reference


def test_a_cache_of_the_format_without_groups_is_not_believed(here, analysed, monkeypatch):
    write_files(here, OLD_FUNCTION)
    with monkeypatch.context() as earlier:
        earlier.setattr(cache, "CACHE_FORMAT", 1)
        checked()
    analysed.clear()
    checked()
    assert sorted(analysed) == ["net.py", "other.py", "scale.py"]


def test_without_a_place_for_the_cache_check_still_works(here):
    write_files(here, START)
    expected = checked("--no-cache")
    assert not (here / ".torchlift").exists()
    write_files(here, {".torchlift": "a file"})
    assert checked() == expected
