"""Packs torchlift and all that it needs but torch into one archive, for a machine with no network.

usage: python3 scripts/pack.py ARCHIVE.zip [--python-version 3.12] [--platform manylinux_2_28_x86_64]...

Without options, it is for this machine's Python and system.
"""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from email.parser import BytesParser
from pathlib import Path

from environment import ROOT

MOST_BYTES = 50_000_000
NOTE = """\
In an environment that has torch, from this folder:

    python -m pip install --no-index --find-links . torchlift
    torchlift doctor --self-test
"""


def requirements_of(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        name = next(each for each in archive.namelist() if each.endswith(".dist-info/METADATA"))
        listed = BytesParser().parsebytes(archive.read(name)).get_all("Requires-Dist")
    # pip would judge a marker by this Python and not by the one asked for, so what has one is taken regardless.
    return [each.partition(";")[0] for each in listed if "extra ==" not in each and not each.startswith("torch>")]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--python-version")
    parser.add_argument("--platform", action="append", default=[])
    options = parser.parse_args()
    target = [f"--platform={each}" for each in options.platform]
    target += [f"--python-version={options.python_version}"] if options.python_version else []
    pip = [sys.executable, "-m", "pip", "--quiet"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT]).returncode:
            sys.exit("pip could not build torchlift; its message is above")
        wanted = requirements_of(next(folder.glob("torchlift-*.whl")))
        if subprocess.run([*pip, "download", "--only-binary=:all:", *target, "--dest", folder, *wanted]).returncode:
            sys.exit("pip could not fetch the dependencies; its message is above")
        with zipfile.ZipFile(options.archive, "w") as archive:
            archive.writestr("torchlift/README.txt", NOTE)
            for wheel in sorted(folder.glob("*.whl")):
                archive.write(wheel, f"torchlift/{wheel.name}")
    size = options.archive.stat().st_size
    print(f"{options.archive}: {size / 1e6:.1f} MB")
    if size > MOST_BYTES:
        sys.exit(f"that is more than the {MOST_BYTES / 1e6:.0f} MB that the manual promises")


if __name__ == "__main__":
    main()
