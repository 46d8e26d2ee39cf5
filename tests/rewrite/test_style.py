"""Fixes keep to the line length and the quotes of the project."""

import ast

import pytest

from helpers import EVERYTHING, IMPORTS, fixed, project_of, source, without_imports, write_files
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.render.splitting import Splitter
from torchlift.source.style import line_length


def fixed_at(width, body, folder):
    write_files(folder, {"ruff.toml": f"line-length = {width}\n"})
    path = folder / "a.py"
    results = rewrite(project_of({"a.py": IMPORTS + source(body)}, folder), [path], select_rules(), Policy(EVERYTHING))
    return without_imports(results[path].text)


@pytest.mark.parametrize(
    ("name", "settings", "length"),
    [
        ("pyproject.toml", "[tool.black]\nline-length = 97\n", 97),
        ("pyproject.toml", "[tool.ruff]\nline-length = 97\n", 97),
        ("pyproject.toml", "[tool.black]\n", 88),
        ("pyproject.toml", "[tool.black\n", 120),
        ("pyproject.toml", "tool = 1\n", 120),
        ("ruff.toml", "line-length = 97\n", 97),
        ("setup.cfg", "[flake8]\nmax-line-length = 97  # wide\n", 97),
        ("setup.cfg", "[flake8]\nmax-line-length = wide\n", 120),
        ("tox.ini", "[pycodestyle]\nmax_line_length = 97\n", 97),
        (".flake8", "[flake8]\nmax-line-length = 97\n", 97),
        (".editorconfig", "root = true\n[*]\nmax_line_length = 70\n[*.{py,pyi}]\nmax_line_length = 97\n", 97),
        (".editorconfig", "[*.md]\nmax_line_length = 70\n", 120),
    ],
)
def test_the_line_length_comes_from_the_projects_settings(tmp_path, name, settings, length):
    write_files(tmp_path, {name: settings})
    assert line_length(tmp_path / "package" / "a.py", tmp_path, "x = 1\n") == length


@pytest.mark.parametrize(("longest", "length"), [(70, 79), (85, 88), (101, 120), (140, 140), (300, None)])
def test_without_settings_it_is_what_the_file_keeps_to(tmp_path, longest, length):
    text = "x = 1\n" * 30 + "y" * longest + f"\nprint('{'a long message ' * 20}')\n"
    assert line_length(tmp_path / "a.py", tmp_path, text) == length


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("value = make(first, second, third)", ["value = make(", "    first, second, third", ")"]),
        ("f(first_one, second_one, third_one)", ["f(", "    first_one,", "    second_one,", "    third_one,", ")"]),
        ("value = make(first, second).view(-1)", ["value = make(", "    first, second", ").view(-1)"]),
        ("return first_value, second_value", ["return (", "    first_value, second_value", ")"]),
        (
            "x = first_one + second_one + third_one",
            ["x = (", "    first_one", "    + second_one", "    + third_one", ")"],
        ),
        ("if first_value > second_value_too:", ["if (", "    first_value", "    > second_value_too", "):"]),
        ("x = [f(a, b) for a, b in all_the_pairs]", ["x = [", "    f(a, b)", "    for a, b in all_the_pairs", "]"]),
        ("show('a, (b', first_one, second_one)", ["show(", "    'a, (b',", "    first_one,", "    second_one,", ")"]),
    ],
)
def test_a_line_is_split_as_black_does(code, lines):
    assert Splitter(30, "    ").statement("", code) == lines


def test_a_line_that_fitted_is_wrapped_and_one_that_did_not_is_left(tmp_path):
    before = """
        def f(rows: list):
            a = torch.cuda.LongTensor(rows)  # ids
            b = torch.cuda.LongTensor(rows + rows + rows + rows)
    """
    after = """
        def f(rows: list):
            a = torch.tensor(
                rows, dtype=torch.long, device="cuda"
            )  # ids
            b = torch.tensor(rows + rows + rows + rows, dtype=torch.long, device="cuda")
    """
    assert fixed_at(50, before, tmp_path) == source(after)


@pytest.mark.parametrize(
    "statement",
    [
        "g(1,\n      torch.cuda.LongTensor(rows))",
        "a = \\\n        torch.cuda.LongTensor(rows)",
        "if torch.cuda.LongTensor(rows).any():\n        pass",
        "a = torch.LongTensor(rows)  # the row numbers",
        "for a in torch.cuda.LongTensor(rows):\n        pass",
    ],
)
def test_wrapping_keeps_the_meaning_and_the_comments(tmp_path, statement):
    body = f"def f(rows: list):\n    {statement}\n"
    wrapped, plain = fixed_at(50, body, tmp_path), fixed(body)
    assert max(map(len, wrapped.splitlines())) <= 50 < max(map(len, plain.splitlines()))
    assert ast.dump(ast.parse(wrapped)) == ast.dump(ast.parse(plain))
    assert wrapped.count("#") == plain.count("#")


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("name = 'a'\nx = torch.cuda.LongTensor(2, 2)\n", "device='cuda'"),
        ('name = "a"\nx = torch.cuda.LongTensor(2, 2)\n', 'device="cuda"'),
        ("name = 'a'\nx = f'{torch.cuda.LongTensor(2, 2)}'\n", 'device="cuda"'),
        ('x = f"{torch.cuda.LongTensor(2, 2)}"\n', "device='cuda'"),
    ],
)
def test_new_strings_take_the_files_quotes(text, written):
    assert written in fixed(text)
