"""`migrate --run` on Python 2. The programs do not import torch, which keeps their runs short."""

import json
import subprocess

from helpers import PYTHON, run, source, write_files

PROJECT = {
    "pyproject.toml": "",
    "main.py": source("""
        import multiprocessing
        from parts.sizes import share

        def third(count):
            return count / 3

        def unreached(a, b):
            return a / b

        half = lambda size: size / 2

        if __name__ == '__main__':
            sizes = eval('[7, 2.5]')
            whole, part = sizes
            whole /= 2
            with multiprocessing.get_context('spawn').Pool(1) as pool:
                print whole, half(round(2.9)), part / 2, pool.map(third, [8]), map(share, sizes)[1]
        """),
    "parts/__init__.py": "",
    "parts/sizes.py": "import base\n\ndef share(size):\n    return size / base.COUNT\n",
    "parts/base.py": "COUNT = eval('2')\n",
    "model.py": source("""
        import torch

        def total(x, (first, last)):
            parts = [torch.autograd.Variable(x) * i for i in xrange(1, 3)]
            print reduce(max, [first, last])
            return sum(parts)

        def masked(x):
            return 1 - (torch.ones(len(xrange(3))) > x.sum())
        """),
}


def migrated(folder, monkeypatch, files):
    monkeypatch.chdir(write_files(folder, files))
    output = run("migrate", "--repair", "--run", f"{PYTHON} main.py", "--jobs", 1, "--report", "report.json").output
    return output, json.loads((folder / "report.json").read_text())


def test_a_run_decides_each_division_and_the_functions_are_compared_as_python_3(tmp_path, monkeypatch):
    output, report = migrated(tmp_path, monkeypatch, PROJECT)
    assert subprocess.check_output(f"{PYTHON} main.py", shell=True, text=True) == "3 1.5 1.25 [2] 1.25\n"
    left = [(each["path"], each["line"]) for each in report["findings"] if each["rule"] == "python2-division"]
    assert sorted(left) == [("main.py", 8), ("parts/sizes.py", 4)], "one was not reached, and one saw both kinds"
    assert report["program"]["verdict"] == "repaired"
    verdicts = {each["name"]: each["verdict"] for each in report["functions"]}
    assert verdicts == {"total": "equal", "masked": "repaired"}
    assert "No function's verdict covers" in output


def test_a_program_that_runs_on_python_3_keeps_its_meaning_beside_old_names(tmp_path, monkeypatch):
    main = "def unused():\n    return xrange(2)\n\nright, total = eval('1, 2')\nprint(right / total)\n"
    migrated(tmp_path, monkeypatch, {"pyproject.toml": "", "main.py": main})
    assert (tmp_path / "main.py").read_text() == main.replace("xrange", "range")
