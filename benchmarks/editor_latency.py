"""Measures the time from an edit to its diagnostics, through a real server process.

usage: editor_latency.py CHECKOUT [EDITS]

The checkout is copied, and its files are joined into one of about 2,000 lines, which is then edited. None of its code
runs. Each edit is timed beside `ast.parse` and one pass of the engine on the same text, so that all three see the same
load on the machine.
"""

import ast
import gc
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchlift.analysis.project.files import Project, Sources
from torchlift.lsp.buffers import DEBOUNCE_SECONDS
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.source.lines import split_lines
from torchlift.workspace import open_workspace

LINES = 2000
TARGET_PARSES = 6


class Connection:
    """Bare JSON, since a client library's own decoding would be counted as the server's time."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process

    def send(self, method: str, params: Any, **more: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self) -> Any:
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))

    def diagnostics_after(self, method: str, document: dict[str, Any], **params: Any) -> list[Any]:
        self.send(method, {"textDocument": document, **params})
        while (published := self.receive().get("params", {})).get("version") != document["version"]:
            pass
        return published["diagnostics"]


def long_text(root: Path) -> str:
    """Cut between two top-level statements."""
    texts = [path.read_text(errors="replace") for path in sorted(root.rglob("*.py"))]
    once = "".join(f"{text}\n" for text in texts if "torch" in text and is_python(text))
    if not once:
        sys.exit("the checkout has no PyTorch code that this Python can parse")
    joined = once * (LINES // once.count("\n") + 2)
    end = next(each.end_lineno for each in ast.parse(joined).body if each.end_lineno >= LINES)
    return "".join(split_lines(joined)[:end])


def is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True


def timed(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    """In milliseconds. This process's collector is off meanwhile, which favours the two baselines."""
    gc.collect()
    gc.disable()
    start = time.perf_counter()
    work(*arguments, **options)
    elapsed = time.perf_counter() - start
    gc.enable()
    return elapsed * 1000


def measure(root: Path, edits: int, server: Connection) -> None:
    path, text = root / "joined.py", long_text(root)
    path.write_text(text)
    workspace = open_workspace([root])
    server.send("initialize", {"capabilities": {}, "rootUri": root.as_uri()}, id=1)
    server.receive()
    server.send("initialized", {})
    opened = {"uri": path.as_uri(), "version": 0, "languageId": "python", "text": text}
    findings = server.diagnostics_after("textDocument/didOpen", opened)
    parses, passes, latencies = [], [], []
    for version in range(1, edits + 1):
        edited, document = f"{text}edit = {version}\n", {"uri": path.as_uri(), "version": version}
        sources = Sources(root, workspace.sources.paths, {path: edited})
        project = Project(sources)
        for other in sources.neighbourhood(path) - {path}:
            project.module(other)
        parses.append(timed(ast.parse, edited))
        passes.append(timed(rewrite, project, [path], workspace.rules, Policy()))
        waited = timed(server.diagnostics_after, "textDocument/didChange", document, contentChanges=[{"text": edited}])
        latencies.append(waited - DEBOUNCE_SECONDS * 1000)
    print(f"{len(text.splitlines())} lines, {len(findings)} findings, {len(workspace.targets)} files, {edits} edits")
    for name, times in [("ast.parse", parses), ("one engine pass", passes), ("edit to diagnostics", latencies)]:
        median, slow = statistics.median(times), statistics.quantiles(times, n=10)[-1]
        ratio = median / statistics.median(parses)
        print(f"{name:<20} median {median:6.1f} ms, 90th percentile {slow:6.1f} ms, {ratio:4.1f} times ast.parse")
    print(f"The debounce of {DEBOUNCE_SECONDS * 1000:.0f} ms is left out. The target is {TARGET_PARSES} times.")


def main(checkout: str, edits: str = "40") -> None:
    warnings.simplefilter("ignore")  # old code has invalid escapes
    command = [sys.executable, "-m", "torchlift", "lsp"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        root = shutil.copytree(checkout, Path(folder).resolve() / "project", ignore=shutil.ignore_patterns(".git"))
        measure(root, int(edits), Connection(process))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
