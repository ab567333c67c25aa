import numpy as np
import pandas as pd
import pytest

from attrveil.api.workspace import open_workspace


def census(n, columns, values, seed=0):
    """Its columns move together, so rows repeat far more often than their shares suggest."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(values, size=n)
    table = pd.DataFrame({f"c{at}": rng.permutation(values)[kind] % 50 for at in range(columns)})
    return table.assign(y=rng.random(n) < 0.2 + 0.6 * (kind % 2), p=rng.random(n) < 0.5)


def opened(table, **options):
    return open_workspace(table, "y", "p", options).data


def test_a_census_whose_rows_repeat_by_nature_holds_no_copies():
    data = opened(census(5000, 8, 300))
    assert data.groups is None
    assert "--repeats copies" in data.gaps[0].sentence


@pytest.mark.parametrize("order", ["appended", "adjacent"])
def test_a_coarse_table_that_holds_every_row_thrice_is_found_out(order):
    person = np.tile(np.arange(1000), 3) if order == "appended" else np.arange(1000).repeat(3)
    groups = opened(census(1000, 1, 4).iloc[person].reset_index(drop=True)).groups
    assert pd.crosstab(groups, person).gt(0).sum().tolist() == [1] * 1000
    assert len(set(groups)) == 1000


def test_some_copies_in_a_coarse_table_show_by_their_labels():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.integers(8, size=(2000, 5)), columns=list("abcde"))
    table = table.assign(y=rng.random(2000) < 0.5, p=rng.random(2000) < 0.5)
    groups = opened(pd.concat([table, table[:700]], ignore_index=True)).groups
    assert (groups[:700] == groups[2000:]).all()
    assert opened(table).groups is None


def test_the_user_can_say_which():
    table = census(3000, 8, 300)
    assert len(set(opened(table, repeats="copies").groups)) == len(table.drop_duplicates())
    assert opened(pd.concat([table] * 2, ignore_index=True), repeats="people").groups is None


def test_a_code_that_settles_the_labels_is_no_sign_of_copies():
    """Keeping each postcode on one side of the split would hide what it gives away."""
    postcode = np.random.default_rng(2).integers(400, size=4000)
    table = pd.DataFrame({"postcode": postcode, "y": postcode % 2, "p": postcode % 3})
    assert opened(table).groups is None
