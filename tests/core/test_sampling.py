import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from attrveil.core.sampling import draw_test_rows, make_split


@given(st.integers(0, 10_000), st.integers(1, 9))
def test_every_row_has_one_role_and_groups_stay_whole(seed, size):
    rng = np.random.default_rng(seed)
    groups, strata = rng.integers(900 // size, size=900), rng.integers(4, size=900)
    parts = list(vars(make_split(strata, groups, None, (0.5, 0.35, 0.15), seed)).values())
    assert sorted(np.concatenate(parts)) == list(range(900))
    assert sum(len(set(groups[part])) for part in parts) == len(set(groups))


@given(st.integers(0, 10_000))
def test_all_hiders_share_validation_and_test_rows_and_a_rare_class_is_spread(seed):
    strata = (np.arange(1000) < 20).astype(int)
    one, other = (
        make_split(strata, None, None, s, seed) for s in ((0.5, 0.35, 0.15), (0.75, 0.1, 0.15))
    )
    np.testing.assert_array_equal(one.test, other.test)
    np.testing.assert_array_equal(one.validation, other.validation)
    assert strata[one.test].sum() == 6


@given(st.integers(0, 10_000))
def test_a_class_of_two_rows_is_on_both_sides_and_test_rows_nest(seed):
    codes = np.minimum(np.arange(300) // 2, 3)
    few, many = (draw_test_rows(0 * codes, None, share, seed, [codes]) for share in (0.3, 0.6))
    assert np.bincount(codes, few)[:3].tolist() == np.bincount(codes, many)[:3].tolist() == [1] * 3
    assert not np.any(few & ~many)
