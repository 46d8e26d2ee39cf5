"""Long sequences are lined up piece by piece, and places in long files are still followed."""

import random

import pytest

from torchlift.source.matching import Matcher
from torchlift.source.tracking import follow


@pytest.mark.parametrize("seed", range(5))
def test_the_opcodes_of_long_sequences_rebuild_the_new_one(seed):
    draw = random.Random(seed)
    old = [number if number % 3 else "blank" for number in range(900)]
    new = [each if draw.random() < 0.8 else draw.choice(["blank", "new"]) for each in old]
    new.insert(draw.randrange(900), new.pop(draw.randrange(900)))
    opcodes = Matcher(old, new).get_opcodes()
    pieces = (old[i:i_end] if tag == "equal" else new[j:j_end] for tag, i, i_end, j, j_end in opcodes)
    assert [each for piece in pieces for each in piece] == new
    assert sum(i_end - i for tag, i, i_end, _, _ in opcodes if tag == "equal") > 700


def test_a_line_that_moved_far_does_not_pull_the_others_out_of_line():
    old = list(range(1000))
    assert Matcher(old, [*old[1:], 0]).get_opcodes() == [
        ("delete", 0, 1, 0, 0),
        ("equal", 1, 1000, 0, 999),
        ("insert", 1000, 1000, 999, 1000),
    ]


@pytest.mark.parametrize("between", ["", "\n", "# step {n}\n\n"])
def test_a_place_is_followed_through_a_long_file_of_like_lines(between):
    old, new = (
        "".join((between + line).format(n=n) for n in range(400))
        for line in ("print a / {n}, Variable(b)\n", "print(a / {n}, b)\n")
    )
    for n in (0, 1, 200, 399):
        assert follow(old.index(f"/ {n},"), old, new) == new.index(f"/ {n},")
    assert follow(old.rindex("Variable"), old, new) is None
