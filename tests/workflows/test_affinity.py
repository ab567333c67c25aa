import pytest
from synthetic import labelled_vectors

import attrveil


@pytest.mark.parametrize("measure", ["pearson", "cramers_v", "transfer_affinity"])
def test_a_near_copy_is_closer_than_an_unrelated_attribute(measure):
    x, labels = labelled_vectors(1500, agreement=0.95)
    matrix = attrveil.affinity(labels.assign(other=labels.index % 2), measure, features=x)
    assert matrix.loc["y", "p"] > abs(matrix.loc["y", "other"]) + 0.05
