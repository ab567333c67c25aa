"""Task groups and the rival measures, on attributes that come in planted families."""

import numpy as np
import pytest
import torch

from attrveil.core.dataset import MISSING, Attribute
from attrveil.core.errors import InputError
from attrveil.correlation import rivals, task_groups
from attrveil.correlation.feature_reliability import fr_matrix
from attrveil.correlation.pairs import hiding_costs
from attrveil.correlation.task_groups import check_groups, hold_out, propose_groups, train_groups

CPU = torch.device("cpu")
NAMES = ("a1", "b1", "c1", "a2", "b2", "c2")


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(task_groups, "STEPS", 120)  # enough for labels that one feature decides


@pytest.fixture(scope="module")
def families():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 8)).astype(np.float32)
    labels = np.tile(x[:, :3], 2) + 0.3 * rng.normal(size=(2000, 6)) > 0
    return x, [Attribute(n, labels[:, i].astype(int), ("0", "1")) for i, n in enumerate(NAMES)]


def test_the_taxonomy_finds_the_families(families):
    proposal = propose_groups(NAMES, fr_matrix(*families), 3)
    assert set(proposal.groups) == {("a1", "a2"), ("b1", "b2"), ("c1", "c2")}
    assert proposal.taxonomy[0].fr > 0.9 > 0.2 > proposal.taxonomy[-1].fr
    assert sorted(proposal.taxonomy[-1].left + proposal.taxonomy[-1].right) == sorted(NAMES)


def test_an_undefined_fr_counts_as_unrelated():
    fr = np.array([[1, np.nan, 0.6], [np.nan, 1, 0.1], [0.6, 0.1, 1]])
    assert propose_groups("abc", fr).groups == (("a", "c"), ("b",))
    with pytest.raises(InputError, match="no more groups"):
        propose_groups("abc", fr, 4)


def test_the_check_tells_good_groups_from_bad(families):
    good, bad = (
        check_groups(
            *families, groups, held_out=hold_out(2000, None, 0), seed=0, device=CPU, repeats=3
        )
        for groups in (
            [("a1", "a2"), ("b1", "b2"), ("c1", "c2")],
            [("a1", "b1"), ("b2", "c1"), ("c2", "a2")],
        )
    )
    assert good.proposed.value > 0.85 > bad.proposed.value
    assert good.gain.value > 0.03
    assert bad.winner != "proposed"


def test_a_group_learns_the_same_alone_with_several_classes_and_missing_labels(families):
    x, attributes = families
    codes = np.where(np.arange(2000) % 3, x[:, 4:7].argmax(1), MISSING)
    attributes = [Attribute("three", codes, tuple("xyz")), *attributes]
    options = {"held_out": hold_out(2000, None, 0), "width": 4, "seed": 0, "device": CPU}
    (alone,) = train_groups(x, attributes, [[0, 1]], **options)
    assert min(alone) > 0.85
    assert train_groups(x, attributes, [[2], [0, 1]], **options)[1] == pytest.approx(
        alone, abs=0.01
    )


def test_scores_come_from_rows_that_were_not_learned():
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(400, 200)), Attribute("n", rng.integers(0, 2, 400), ("0", "1"))
    held_out = hold_out(400, None, 0)
    assert train_groups(x, [noise], [[0]], held_out=held_out, width=4, seed=0, device=CPU) < [
        [0.65]
    ]


def test_hiding_costs_most_through_either_labels_or_features(families):
    _, attributes = families
    fr = np.zeros((6, 6))
    fr[4, 0] = 0.4
    first, second, *others = hiding_costs(attributes, 0, fr)
    assert (first.name, first.cause) == ("a2", "labels")
    assert (second.name, second.cause) == ("b2", "features")
    assert len(others) == 3


@pytest.mark.parametrize(
    "measure", [rivals.gradient_affinity, rivals.transfer_affinity, rivals.pairwise_gain]
)
def test_trained_rivals_put_a_sibling_first_and_can_be_restricted(families, measure):
    matrix = measure(*families, 0, CPU)
    assert (matrix - 9 * np.eye(6)).argmax(1).tolist() == [3, 4, 5, 0, 1, 2]
    some = measure(*families, 0, CPU, pairs=[(0, 3), (1, 3)])
    assert np.argwhere(np.isfinite(some)).tolist() == [[0, 3], [1, 3]]
    assert some[:2, 3] == pytest.approx(matrix[:2, 3], rel=0.05, abs=1e-3)


def test_pearson_is_signed_and_cramers_v_is_its_size(families):
    attributes = families[1]
    a = attributes[0]
    flipped = Attribute("f", np.where(np.arange(2000) < 50, MISSING, 1 - a.codes), a.classes)
    pearson = rivals.pearson([*attributes, flipped])
    assert pearson[0, 6] == pytest.approx(-1)
    assert rivals.cramers_v([*attributes, flipped]) == pytest.approx(np.abs(pearson))
