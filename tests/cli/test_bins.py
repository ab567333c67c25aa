"""A number after --bins is a count, which people also type when they mean an edge."""

import pytest

from attrveil import InputError
from attrveil.api.job import JOB_OPTIONS
from attrveil.cli.options import python_options


def bins_of(text):
    return python_options({"bins": [text]}, JOB_OPTIONS)["bins"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "meant"), [("age=4", 4), ("age=30,50", [30, 50]), ("age=65.0", [65])]
)
def test_a_count_and_edges_are_told_apart(text, meant):
    assert bins_of(text) == {"age": meant}


def test_a_count_that_looks_like_an_edge_gets_the_other_spelling():
    with pytest.warns(UserWarning, match=r"age=65\.0"):
        assert bins_of("age=65") == {"age": 65}


def test_a_date_is_refused():
    with pytest.raises(InputError, match="dates"):
        bins_of("born=1959-06-30")
