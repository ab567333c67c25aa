"""Whose each row is, and every way in which that can be unclear."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_LINKED_ROWS, MAX_LINKED_TABLES
from attrveil.inputs.family import Family
from attrveil.io.databases import read_database


def table(key=(), references=(), **columns):
    return {"data": pd.DataFrame(columns), "key": key, "references": references}


def clinic(**changes):
    tables = {
        "doses": table(
            (), ["patients", "stays", "drugs"], id=[5, 9], stay=[2, 1], drug=["a", None]
        ),
        "stays": table(["id", "stay"], "patients", id=[9, 5, 5], stay=[1, 1, 2], cost=[1, 2, 3]),
        "patients": table("id", id=[5, 7, 9], sex=list("fmf"), name=list("ABC")),
        "drugs": table("drug", drug=["a", "b"]),
    }
    return read_database(None, tables | changes)


def test_a_row_hangs_from_its_deepest_parent():
    family = Family.of(clinic(), "PATIENTS", ["Drugs"], [])
    stays, doses = family.children
    assert (family.people, family.public) == ("patients", ("drugs",))
    assert (stays.name, stays.person.tolist()) == ("stays", [2, 0, 0])
    assert (doses.link.parent, doses.parent_rows.tolist()) == ("stays", [2, 0])
    assert doses.person.tolist() == [0, 2]
    assert [link.parent for link in (*doses.other_links, *doses.public_links)] == [
        "patients",
        "drugs",
    ]


def test_drop_takes_tables_and_columns_of_any_table():
    family = Family.of(clinic(), "patients", [], ["drugs", "Name", "STAYS.cost"])
    tables = family.database.tables
    assert {name: list(kept.rows) for name, kept in tables.items()} == {
        "patients": ["id", "sex"],
        "stays": ["id", "stay"],
        "doses": ["id", "stay", "drug"],
    }
    assert family.children[1].public_links == ()


def test_an_empty_table_has_no_rows_of_anyone(tmp_path):
    (tmp_path / "calls.csv").write_text("id,minutes\n")
    calls = {"data": tmp_path / "calls.csv", "references": "patients"}
    children = Family.of(clinic(calls=calls), "patients", ["drugs"]).children
    assert {child.name: len(child.person) for child in children}["calls"] == 0


CROWD = np.full(MAX_LINKED_ROWS + 1, 7)
FAULTS = {
    "orphan in row 2 of 'calls'": {"calls": table((), "patients", id=[5, 4242])},
    "orphan in row 1 of 'calls'.*'drugs'": {
        "calls": table((), ["patients", "drugs"], id=[5], drug=["4242"])
    },
    "blank in row 2 of 'calls'.*nobody": {"calls": table((), "patients", id=[5, None])},
    "repeated in row 2 of 'calls'": {"calls": table("n", "patients", id=[5, 7], n=[4242, 4242])},
    "key 'n' is blank": {"calls": table("n", "patients", id=[5, 7], n=[4242, None])},
    "two people in row 2": {
        "calls": table((), {"a": "patients", "b": "patients"}, a=[5, 5], b=[5, 7])
    },
    "only the columns of the first": {
        "calls": table((), {"id": "patients", "by,stay": "stays"}, id=[5, 7], by=[5, None], stay=1)
    },
    "'staff' has no chain": {"staff": table("n", n=[1])},
    "'drugs' refers by 'id'.*holds people": {"drugs": table("drug", "patients", drug=["a"], id=5)},
    "'patients' refers by 'mother'.*same table": {
        "patients": table("id", {"mother": "patients"}, id=[5, 9], mother=[None, 5])
    },
    "'patients' refers by .*'stays'.*cycle": {
        "patients": table("id", "stays", id=[5, 9], stay=[1, 1])
    },
    "cycle: '[ab]' -> '[ab]' -> '[ab]'": {
        "a": table("a", ["patients", "b"], id=[5], a=1, b=1),
        "b": table("b", "a", a=[1], b=1),
    },
    f"limit is {MAX_LINKED_ROWS:,}.*row 2 of 'patients'": {
        "calls": table((), "patients", id=CROWD)
    },
    f"limit is {MAX_LINKED_TABLES}\\.": {
        f"t{number}": table((), "patients", id=[5]) for number in range(MAX_LINKED_TABLES)
    },
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_input_is_named_without_its_cells(message):
    with pytest.raises(InputError, match=message) as error:
        Family.of(clinic(**FAULTS[message]), "patients", ["drugs"])
    assert "4242" not in str(error.value) and "problems" not in str(error.value)


def test_the_limit_itself_is_allowed():
    family = Family.of(clinic(calls=table((), "patients", id=CROWD[1:])), "patients", ["drugs"])
    assert max(len(child.person) for child in family.children) >= 5_000


def test_all_problems_come_together():
    database = clinic(calls=table("id", "patients", id=[5, 5, 4]), staff=table(n=[1]))
    with pytest.raises(InputError) as error:
        Family.of(database, "patients", ["drugs", "staf"], ["stays.cots", "patients"])
    for part in ("mean 'staff'", "mean 'stays.cost'", "orphan", "repeated", "no chain", "--drop."):
        assert part in str(error.value)
    with pytest.raises(InputError, match=r"(?s)whose key is missing.*has no key"):
        Family.of(clinic(), "patients", ["drugs"], ["id"])


def test_text_files_are_typed_and_their_keys_match(tmp_path):
    (tmp_path / "people.csv").write_text(
        "Customers, 2024;;;;;\nid;zip;paid;born;country;kids\n"
        "1;02139;1.200,50;01/02/1980;NA;\n2;10001;3,25;03/04/1990;DE;2\n"
    )
    (tmp_path / "calls.csv").write_text("caller,minutes\n2.0,NA\n1.0,4\n")
    declared = {
        "people": {"data": tmp_path / "people.csv", "key": "ID"},
        "calls": {"data": tmp_path / "calls.csv", "references": {"Caller": "People"}},
    }
    family = Family.of(read_database(None, declared, {"day_first": "people.born"}), "people")
    people = family.database.tables["people"].rows
    assert people.iloc[0].tolist()[:5] == [1, "02139", 1200.5, date(1980, 2, 1), "NA"]
    assert people.kids.dtype.kind == "i" and people.kids.isna().tolist() == [True, False]
    assert family.children[0].person.tolist() == [1, 0]


def test_keys_that_look_like_equal_numbers_stay_apart(tmp_path):
    (tmp_path / "codes.csv").write_text("code,cost\n250.1,3\n250.10,4\n")
    (tmp_path / "people.csv").write_text("id,code\n1,250.10\n")
    declared = {
        "codes": {"data": tmp_path / "codes.csv", "key": "code"},
        "people": {"data": tmp_path / "people.csv", "key": "id", "references": "codes"},
    }
    family = Family.of(read_database(None, declared), "people", ["codes"])
    assert family.database.tables["people"].rows.code.tolist() == ["250.10"]


def test_the_rows_of_a_dropped_table_are_not_read(engine, new_shop):
    database = read_database(new_shop(engine).address, None, {"drop": ["Lines"]})
    assert len(database.tables["lines"].rows) == 0
    assert len(Family.of(database, "customers", ["products"], ["Lines"]).children) == 1


def test_keys_may_be_declared_for_a_database_that_has_none(new_place):
    place = new_place("sqlite").run(
        "CREATE TABLE people (id INT); CREATE TABLE calls (id TEXT);"
        "INSERT INTO people VALUES (3), (4); INSERT INTO calls VALUES ('4')"
    )
    declared = {"People": {"key": "id"}, "calls": {"references": "people"}}
    (calls,) = Family.of(read_database(place.address, declared), "people").children
    assert calls.person.tolist() == [1]
    with pytest.raises(InputError, match=r"(?s)mean 'calls'.*mean 'id'"):
        read_database(place.address, {"cals": {"key": "id"}, "people": {"key": "idd"}})
