"""A second, real torch device on a machine with no GPU. Any Python that has `built()` on its path gets `second`."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch.utils import cpp_extension

HERE = Path(__file__).parent
ENTRY_POINT = "[torch.backends]\nsecond = second_device_backend:install\n"


def can_build():
    return sys.platform == "linux" and torch.__version__ >= "2.13" and not torch.cuda.is_available()


def built():
    """The folder. It is kept in the environment, as building takes half a minute."""
    version = hashlib.sha256((HERE / "device.cpp").read_bytes() + torch.__version__.encode()).hexdigest()[:12]
    folder = Path(sys.prefix, f"second-device-{version}")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=sys.prefix) as scratch:
            draft = Path(scratch, "draft")
            (draft / "second_device-0.dist-info").mkdir(parents=True)
            (draft / "second_device-0.dist-info" / "METADATA").write_text("Name: second-device\nVersion: 0\n")
            (draft / "second_device-0.dist-info" / "entry_points.txt").write_text(ENTRY_POINT)
            _compile(draft / "device.so")
            if not folder.exists():  # another runner may have been faster
                draft.rename(folder)
    backend = HERE / "second_device_backend.py"
    if not (folder / backend.name).exists() or (folder / backend.name).read_bytes() != backend.read_bytes():
        shutil.copy(backend, folder)
    return folder


def _compile(target):
    places = [f"-I{each}" for each in cpp_extension.include_paths()]
    places += [f"-L{each}" for each in cpp_extension.library_paths()]
    options = ["-std=c++20", "-shared", "-fPIC", "-w", *places]
    subprocess.run(["c++", *options, HERE / "device.cpp", "-o", target, "-lc10", "-ltorch_cpu"], check=True)


def variables():
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(built()), os.environ.get("PYTHONPATH")]))}
