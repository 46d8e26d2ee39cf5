"""A repeat `check` gives what a cold one gives, and redoes only what an edit can have changed."""

import json
import random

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
