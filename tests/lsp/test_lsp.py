"""The language server, through the protocol."""

import asyncio
import json
from concurrent.futures import Future

import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pytest_lsp import client_capabilities

from grouped import CALLER as SCALE_CALLER
from grouped import DEFINITION, IGNORED_CALLER, OLD_FUNCTION
from helpers import commit_all, run, source, write_files
from lsp_editor import Notebook, started

pytestmark = pytest.mark.asyncio(loop_scope="module")

OLD = source("""
    import torch
    from torch.autograd import Variable

    def scale(x):
        return Variable(torch.ones(3)) * x
""")
NEW = "import torch\n\ndef scale(x):\n    return torch.ones(3) * x\n"
EVERY_CLASS = source("""
    import torch

    def safe():
        return torch.FloatTensor([1, 2])

    def unsafe(v):
        return torch.FloatTensor(v)

    def repair(x: torch.Tensor):
        x[x < 0].zero_()
""")
AWKWARD = OLD.replace("def", "\f\n# \u2028 \x0b\ndef").replace("return", "y = '\U0001f600é'; return")
MEAN = "import numpy as np\n\ndef centre(values):\n    return np.mean(values)\n"
CALLER = "import torch\nfrom stats import centre\n\ncentre(torch.ones(3))\n"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running():
    capabilities = client_capabilities("visual-studio-code")
    async with started(capabilities, "--stdio", "--device", "cpu") as editor:
        yield editor


@pytest.fixture
def editor(running):
    yield running
    for buffer in list(running.buffers):
        buffer.close()
    running.client.messages.clear()
    running.client.progress_reports.clear()


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path.resolve(), {"pyproject.toml": ""})


async def test_unsaved_text_is_checked_as_it_is_typed(editor, root):
    buffer = editor.open(write_files(root, {"a.py": NEW}) / "a.py")
    assert await buffer.diagnostics() == []
    buffer.change(OLD)
    [found] = await buffer.diagnostics()
    assert (found.source, found.code) == ("torchlift", "legacy-variable")
    assert found.severity == types.DiagnosticSeverity.Warning
    assert buffer.covered_by(found.range) == "Variable(torch.ones(3))"
    buffer.close()
    await buffer.comes_to_have()
    assert (root / "a.py").read_text() == NEW


async def test_a_quick_fix_takes_its_import_along_in_small_edits(editor, root):
    buffer = editor.open(root / "new folder" / "a é.py", OLD)
    edits = await buffer.apply(await buffer.action("Variable(", "Fix `Variable(torch.ones(3))`"))
    assert buffer.text == NEW
    assert [(each.range.start.line, each.range.start.character) for each in edits] == [(1, 0), (4, 11)]
    assert await buffer.diagnostics() == []


async def test_a_quick_fix_changes_only_its_own_finding(editor, root):
    buffer = editor.open(root / "a.py", OLD.replace("* x", "* Variable(torch.zeros(3))"))
    await buffer.apply((await buffer.actions("Variable(torch.zeros"))[0])
    assert buffer.text == OLD.replace("* x", "* torch.zeros(3)")


async def test_only_a_safe_fix_is_preferred_and_the_others_name_their_class(editor, root):
    buffer = editor.open(root / "a.py", EVERY_CLASS)
    firsts = [(await buffer.actions(code))[0] for code in ("torch.Float", "torch.FloatTensor(v)", "x[x")]
    assert [(each.title.split()[0], each.is_preferred) for each in firsts] == [
        ("Fix", True),
        ("Unsafe", False),
        ("Repair", False),
    ]
    await buffer.apply(firsts[2])
    assert "x.masked_fill_(x < 0, 0)" in buffer.text


async def test_fix_all_makes_the_safe_fixes_only(editor, root):
    buffer = editor.open(root / "a.py", EVERY_CLASS)
    [action] = await buffer.actions(only=["source.fixAll"])
    await buffer.apply(action)
    assert await buffer.rules() == ["legacy-constructor", "masks-lost-write"]


@pytest.mark.parametrize(("name", "snippet"), [("scale.py", "def forward"), ("net.py", "Scale(2)")])
async def test_a_quick_fix_makes_its_whole_group_in_open_and_closed_files(editor, root, name, snippet):
    unsaved = "# not saved\n" + SCALE_CALLER
    write_files(root, OLD_FUNCTION | {"other.py": OLD_FUNCTION["other.py"].replace("\n", "\r\n")})
    buffers = {"scale.py": editor.open(root / "scale.py"), "net.py": editor.open(root / "net.py", unsaved)}
    texts = await editor.texts_after(await buffers[name].action(snippet, "Fix"))
    write_files(root, {"net.py": unsaved})
    assert run("fix", root).exit_code == 0
    assert texts == {each: (root / each).read_bytes().decode() for each in ("scale.py", "net.py", "other.py")}


def notebook(code):
    cell = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": [], "source": code}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"other.py": IGNORED_CALLER}, "line 6 of other.py, which an ignore comment covers"),
        ({"demo.ipynb": notebook(SCALE_CALLER)}, "line 6 of cell 1 of demo.ipynb, which is outside"),
    ],
)
async def test_a_quick_fix_says_which_member_holds_its_group_back(editor, root, files, reason):
    buffer = editor.open(write_files(root, OLD_FUNCTION | files) / "net.py")
    assert await editor.texts_after(await buffer.action("Scale(2)", "Fix")) == {}
    assert reason in editor.client.messages[-1].message


async def test_a_client_that_cannot_resolve_gets_the_whole_group_or_the_reason_at_once(root):
    write_files(root, OLD_FUNCTION)
    actions = types.CodeActionClientCapabilities(disabled_support=True)
    capabilities = types.ClientCapabilities(text_document=types.TextDocumentClientCapabilities(code_action=actions))
    async with started(capabilities) as editor:
        buffer = editor.open(root / "net.py")
        changes = (await buffer.action("Scale(2)", "Fix")).edit.changes
        assert set(changes) == {path.as_uri() for path in root.glob("*.py")}
        editor.open(root / "other.py", IGNORED_CALLER)
        action = await buffer.action("Scale(2)", "Fix")
        assert action.edit is None and "an ignore comment covers" in action.disabled.reason


async def test_fix_all_makes_a_group_only_if_it_is_all_in_the_file(editor, root):
    whole = DEFINITION + "y = Scale(2)(torch.Tensor(1, 2))\n"
    write_files(root, OLD_FUNCTION | {"scale.py": whole, "alone.py": whole})
    for name, left in (("alone.py", []), ("scale.py", ["api-old-function", "api-function-instance"])):
        buffer = editor.open(root / name)
        await buffer.apply((await buffer.actions(only=["source.fixAll"]))[0])
        assert await buffer.rules() == left


async def test_the_ignore_action_silences_the_finding(editor, root):
    buffer = editor.open(root / "a.py", OLD)
    await buffer.apply(await buffer.action("Variable(", "Ignore legacy-variable"))
    assert buffer.text == OLD.replace("* x", "* x  # torchlift: ignore[legacy-variable]")
    assert await buffer.diagnostics() == []


async def test_an_action_for_older_text_is_refused(editor, root):
    buffer = editor.open(root / "a.py", OLD)
    action = await buffer.action("Variable(", "Fix")
    buffer.change("\n" + OLD)
    with pytest.raises(JsonRpcException, match="text has changed"):
        await editor.client.code_action_resolve_async(action)


async def test_a_burst_of_edits_is_not_checked_one_by_one(editor, root):
    buffer = editor.open(root / "a.py", OLD)
    for blank_lines in range(30):
        buffer.change("\n" * blank_lines + OLD)
    [found] = await buffer.diagnostics()
    versions = [each.version for each in buffer.publications()]
    assert found.range.start.line == 33 and versions == sorted(versions) and len(versions) < 15


async def test_hover_explains_the_rule(editor, root):
    buffer = editor.open(root / "a.py", EVERY_CLASS)
    shown = await buffer.hover("zero_")
    assert buffer.covered_by(shown.range) == "x[x < 0].zero_()"
    for part in ("**masks-lost-write**", "`x[x < 0]` is a copy", "is a repair", "throws it away", "```python"):
        assert part in shown.contents.value
    assert await buffer.hover("def safe") is None


async def test_findings_stay_in_place_while_the_text_is_half_typed(editor, root):
    buffer = editor.open(root / "a.py", EVERY_CLASS)
    await buffer.diagnostics()
    buffer.change(EVERY_CLASS.replace("return torch.FloatTensor(v)", "if (\n\n"))
    found = await buffer.diagnostics()
    assert [buffer.covered_by(each.range) for each in found] == ["torch.FloatTensor([1, 2])", "x[x < 0].zero_()"]
    assert await buffer.actions("torch.Float") == []


@pytest.mark.parametrize("text", ["def f(:\n", "x = 1\0", "'\ud83d'", "(" * 500, "x = '''\n"])
async def test_a_file_that_never_parsed_says_why_it_is_not_checked(editor, root, text):
    buffer = editor.open(root / "a.py", text)
    [found] = await buffer.diagnostics()
    assert found.message.startswith("not checked: not valid Python")
    buffer.change(OLD)
    assert await buffer.rules() == ["legacy-variable"]


async def test_an_untitled_buffer_is_checked(editor):
    assert await editor.open("untitled:Untitled-1", OLD).rules() == ["legacy-variable"]


async def test_evidence_follows_another_buffer_and_then_the_disk(editor, root):
    write_files(root, {"stats.py": MEAN, "main.py": "from stats import centre\n"})
    stats, main = editor.open(root / "stats.py"), editor.open(root / "main.py")
    assert await stats.rules() == []
    main.change(CALLER)
    await stats.comes_to_have("numpy-reduction")
    main.close()
    await stats.comes_to_have()
    editor.report_change_on_disk(write_files(root, {"other.py": CALLER}) / "other.py")
    await stats.comes_to_have("numpy-reduction")
    (root / "other.py").unlink()
    editor.report_change_on_disk(root / "other.py")
    await stats.comes_to_have()
    assert [each.method for each in editor.registrations] == [types.WORKSPACE_DID_CHANGE_WATCHED_FILES]


async def test_changes_that_the_editor_does_not_report_are_seen_at_the_next_edit(editor, root):
    stats = editor.open(write_files(root, {"stats.py": MEAN, "main.py": CALLER}) / "stats.py")
    assert await stats.rules() == ["numpy-reduction"]
    for files, rules in [
        ({"main.py": CALLER.replace("torch.ones(3)", "[1.0]")}, []),
        ({"main.py": CALLER}, ["numpy-reduction"]),
        ({"pyproject.toml": "[tool.torchlift]\nignore = ['numpy']\n"}, []),
    ]:
        write_files(root, files)
        stats.change(stats.text + "\n")
        assert await stats.rules() == rules


async def test_a_wrong_configuration_is_named_until_it_is_mended(editor, root):
    write_files(root, {"pyproject.toml": "[tool.torchlift]\nselect = ['legcy']\n", "a.py": OLD})
    buffer = editor.open(root / "a.py")
    [found] = await buffer.diagnostics()
    assert "did you mean 'legacy'" in found.message
    editor.report_change_on_disk(write_files(root, {"pyproject.toml": ""}) / "pyproject.toml")
    await buffer.comes_to_have("legacy-variable")


@pytest.mark.parametrize("name", ["vendor/a.py", "build/a.py", "lib/site-packages/thing/a.py"])
async def test_excluded_ignored_and_installed_files_are_left_alone(editor, root, name):
    settings = {"pyproject.toml": "[tool.torchlift]\nexclude = ['vendor/']\n", ".gitignore": "build/\n"}
    write_files(root, {**settings, name: OLD, "own.py": OLD})
    assert await editor.open(root / name).rules() == []
    assert await editor.open(root / "own.py").rules() == ["legacy-variable"]


async def fix_awkward_text(editor, root, newline):
    buffer = editor.open(root / "a.py", AWKWARD.replace("\n", newline))
    [found] = await buffer.diagnostics()
    assert buffer.covered_by(found.range) == "Variable(torch.ones(3))"
    assert await buffer.hover(" Variable(") is None and await buffer.hover("Variable(")
    await buffer.apply(await buffer.action("Variable(", "Fix"))
    expected = AWKWARD.replace("from torch.autograd import Variable\n", "").replace("Variable(torch.ones(3))", "{}")
    assert buffer.text == expected.format("torch.ones(3)").replace("\n", newline)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_positions_in_utf_16(editor, root, newline):
    assert editor.encoding == "utf-16"
    await fix_awkward_text(editor, root, newline)


@pytest.mark.parametrize("first_line", ["", "import torch; z = torch.Tensor(1, 2)\n"])
async def test_a_byte_order_mark_stays_and_moves_nothing(editor, root, first_line):
    buffer = editor.open(write_files(root, {"a.py": f"\ufeff{first_line}{OLD}"}) / "a.py")
    covered = {buffer.covered_by(each.range) for each in await buffer.diagnostics()}
    assert covered == {"Variable(torch.ones(3))", *filter(None, [first_line[18:-1]])}
    assert not first_line or (await buffer.hover("torch.Tensor") and not await buffer.hover(" torch.Tensor"))
    await buffer.apply(await buffer.action("Variable(", "Make all"))
    assert buffer.text == "\ufeff" + first_line.replace("Tensor", "empty") + NEW


@pytest.mark.parametrize(
    ("method", "params"),
    [
        (types.TEXT_DOCUMENT_HOVER, {"textDocument": {"uri": "file:///a.py"}}),
        (types.TEXT_DOCUMENT_HOVER, {"textDocument": {"uri": "x"}, "position": {"line": -1, "character": "a"}}),
        (types.TEXT_DOCUMENT_CODE_ACTION, None),
        (types.WORKSPACE_EXECUTE_COMMAND, [1]),
        (types.CODE_ACTION_RESOLVE, {"title": "a", "data": {"uri": 1}}),
    ],
)
async def test_a_request_with_invalid_parameters_is_answered(editor, method, params):
    protocol, answer = editor.client.protocol, Future()
    protocol._request_futures["invalid"] = answer  # the client would refuse to send it
    protocol._send_data({"jsonrpc": "2.0", "id": "invalid", "method": method, "params": params})
    with pytest.raises(JsonRpcException) as raised:
        await asyncio.wait_for(asyncio.wrap_future(answer), 20)
    assert raised.value.code == types.ErrorCodes.InvalidParams


async def test_a_misspelt_ignore_comment_is_underlined(editor, root):
    buffer = editor.open(root / "a.py", "import torch\nx = 1  # torchlift: ignore[legcy]\n")
    [found] = await buffer.diagnostics()
    assert found.range.start.line == 1 and "did you mean 'legacy'" in found.message


async def test_a_notebook_is_checked_and_fixed_cell_by_cell(editor, root):
    imports = "%matplotlib inline\nimport torch\nfrom torch.autograd import Variable"
    notebook = Notebook(editor, root / "a.ipynb", "Prose (", imports, "", "!ls\ns = '😀'; y = Variable(torch.ones(3))")
    _, prose, first, empty, last = notebook.cells
    [found], [complaint] = await last.diagnostics(), await prose.diagnostics()
    assert last.covered_by(found.range) == "Variable(torch.ones(3))" and "not valid Python" in complaint.message
    assert (await last.hover("Variable(")).range == found.range and await empty.actions() == []
    assert (await last.action("Variable(", "Verify")).arguments == (last.uri, 1)
    assert await last.action("Variable(", "Ignore legacy-variable on line 2")
    await notebook.apply(await last.action("Variable(", "Fix"))
    assert (first.text, last.text) == ("%matplotlib inline\nimport torch", "!ls\ns = '😀'; y = torch.ones(3)")
    assert await last.rules() == []
    notebook.replace_cell(3, "x = torch.Tensor(1, 2)")
    assert await notebook.cells[3].rules() == ["legacy-constructor"]
    notebook.replace_cell(1, "")
    await prose.comes_to_have()
    notebook.close()
    await notebook.cells[3].comes_to_have()


async def test_an_excluded_notebook_is_left_alone(editor, root):
    write_files(root, {"pyproject.toml": "[tool.torchlift]\nexclude = ['*.ipynb']\n", "a.ipynb": "{}"})
    notebook = Notebook(editor, root / "a.ipynb", OLD, "def (")
    assert await notebook.cells[1].rules() == await notebook.cells[2].rules() == []
    notebook.close()


async def test_a_plain_client_that_counts_in_utf_8_and_opens_a_download(tmp_path):
    folder = write_files(tmp_path.resolve(), {"lib/stats.py": MEAN, "main.py": CALLER.replace("stats", "lib.stats")})
    capabilities = types.ClientCapabilities(general=types.GeneralClientCapabilities(position_encodings=["utf-8"]))
    async with started(capabilities, "--python", "no-such-python", folder=folder) as editor:
        assert editor.encoding == "utf-8"
        await fix_awkward_text(editor, folder, "\r\n")
        stats = editor.open(folder / "lib" / "stats.py")
        assert await stats.rules() == ["numpy-reduction"]
        assert (await stats.actions("np.mean"))[0].edit.changes
        assert (await stats.hover("np.mean")).contents.kind == types.MarkupKind.PlainText
        assert await stats.verify("np.mean") is None
        assert "no-such-python is not a Python interpreter" in editor.client.messages[-1].message


async def test_nothing_but_an_explicit_request_runs_code(editor, root):
    buffer = editor.open(root / "a.py", f"open({str(root / 'ran')!r}, 'w')\n{OLD}")
    await buffer.hover("Variable(")
    for context in (
        {"only": ["source"]},
        {"only": ["quickfix"]},
        {"trigger_kind": types.CodeActionTriggerKind.Automatic},
    ):
        assert not any(isinstance(each, types.Command) for each in await buffer.actions("def scale", **context))
    await buffer.apply(await buffer.action("Variable(", "Make all"))
    assert await buffer.rules() == [] and not (root / "ran").exists()


async def test_verifying_tries_the_fixes_in_the_background(editor, root):
    buffer = editor.open(root / "a.py", OLD)
    verdict = asyncio.create_task(buffer.verify("return"))
    [progress] = await editor.until(lambda: [each for each in editor.client.progress_reports.values() if each])
    buffer.change(NEW)
    assert await buffer.rules() == [] and not verdict.done()
    assert await verdict == {"name": "scale", "verdict": "equal", "compile": "one-graph"}
    assert "scale: equal on the CPU, with 1 fix tried on a copy" in editor.client.messages[-1].message
    stages = [each.message or each.kind for each in progress]
    assert stages == ["begin", "Starting PyTorch", "Comparing", "Compiling", "end"]


async def test_verifying_compares_an_unsaved_change_with_the_last_commit(editor, root):
    commit_all(write_files(root, {"a.py": OLD}))
    buffer = editor.open(root / "a.py", NEW.replace("* x", "+ x"))
    assert (await buffer.verify("return"))["verdict"] == "differs"
    shown = editor.client.messages[-1]
    assert (
        "scale: differs on the CPU, against the last commit" in shown.message
        and shown.type == types.MessageType.Warning
    )


async def test_a_function_with_nothing_to_compare_gets_no_verdict(editor, root):
    buffer = editor.open(root / "a.py", "def double(count: int):\n    return count * 2\n")
    assert (await buffer.verify("return"))["verdict"] is None
    assert "double: runs on the CPU, with no change or fix to compare" in editor.client.messages[-1].message


async def test_verifying_can_be_cancelled(editor, root):
    buffer = editor.open(root / "a.py", OLD.replace("    return", "    while True:\n        pass\n    return"))
    verdict = asyncio.create_task(buffer.verify("return"))
    [token] = await editor.until(lambda: [key for key, each in editor.client.progress_reports.items() if len(each) > 1])
    assert await buffer.verify("return") is None and "still being verified" in editor.client.messages.pop().message
    editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
    assert await verdict is None
    assert editor.client.progress_reports[token][-1].kind == "end" and editor.client.messages == []


async def test_verifying_says_what_stands_in_its_way(editor, root):
    buffer = editor.open(root / "a.py", NEW)
    assert await buffer.verify("import") is None
    assert "the cursor is in no function" in editor.client.messages[-1].message
    buffer.change(NEW + "if (")
    await editor.client.workspace_execute_command_async(types.ExecuteCommandParams("torchlift.verify", [buffer.uri, 3]))
    assert "line 5 is not valid Python" in editor.client.messages[-1].message
    with pytest.raises(JsonRpcException, match="takes an open document's URI and a line"):
        await editor.client.workspace_execute_command_async(types.ExecuteCommandParams("torchlift.verify", [3]))
