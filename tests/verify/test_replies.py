"""A job whose lines only moved is not run again."""

import pytest

from torchlift.verify.replies import Replies

TEXT = "import torch\n\ndef f(x):\n    return x.item()\n"
MOVED = TEXT.replace("\n\n", "\n\n\n\n")
SETTING = "torch._dynamo.config.allow_rnn = True\n"


def job(text, task="record", **others):
    return {"task": task, "sources": {"models/a.py": text, **others}}


def after(first, reply, second):
    replies = Replies()
    replies.add(first, reply)
    return replies.get(second)


def test_the_lines_that_ran_and_those_in_messages_move():
    ran = {"lines": {("models/a.py", 4), ("<fragment>", 4)}, "values": {"error": "(a.py:4)"}}
    assert after(job(TEXT), {"records": [ran, {"error": "TypeError: no (a.py:4)"}]}, job(MOVED))["records"] == [
        {"lines": {("models/a.py", 6), ("<fragment>", 4)}, "values": {"error": "(a.py:4)"}},
        {"error": "TypeError: no (a.py:6)"},
    ]


def test_a_graph_break_moves():
    reply = {"default": {"breaks": [{"path": "models/a.py", "line": 4}]}}
    assert after(job(TEXT, "compile"), reply, job(MOVED, "compile"))["default"]["breaks"][0]["line"] == 6


def test_a_compiler_setting_does_not_bear_on_an_eager_run():
    assert after(job(SETTING + TEXT), {"failure": "(a.py:5)"}, job(TEXT)) == {"failure": "(a.py:4)"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (job(TEXT), job(TEXT.replace("item", "sum"))),
        (job(TEXT, "compile"), job(SETTING + TEXT, "compile")),
        (job(TEXT, "operators"), job(MOVED, "operators")),
        (job(TEXT, **{"other/a.py": ""}), job(MOVED, **{"other/a.py": ""})),
    ],
)
def test_any_other_job_is_new(first, second):
    assert after(first, {"failure": ""}, second) is None
