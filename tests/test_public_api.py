"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest

from tests import public_api


def test_all_that_was_released_is_still_there_and_takes_the_same_calls():
    released = json.loads(Path(__file__).with_name("released_api.json").read_text())
    now = public_api.listing()
    assert [key for key in released if key not in now] == []
    changed = {key: (old, now[key]) for key, old in released.items()}
    assert {key: x for key, x in changed.items() if public_api.breaks(key, *x)} == {}


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        ("a b=1 * c=2", False),
        ("a=0 b=1 d=3 * e=4 c=2", False),
        ("a b=1 c=2", False),
        ("a * b=1 c=2", True),
        ("a d=3 b=1 * c=2", True),
        ("z b=1 * c=2", True),
        ("a b=5 * c=2", True),
        ("a b * c=2", True),
        ("a b=1", True),
        ("a b=1 * c=2 d", True),
    ],
)
def test_what_counts_as_a_break(new, is_break):
    assert public_api.breaks("f", "a b=1 * c=2".split(), new.split()) == is_break
