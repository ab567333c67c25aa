"""Rows as a recipient reads them, and the quick models that a recipient would fit to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from attrveil.auditing.usefulness import score_usefulness
from attrveil.core.records import Estimate
from attrveil.core.runtime import without_spinning
from attrveil.releasing.columns import Cells

UNKNOWN_AUC = Estimate(0.5, 0.0, 1.0)

_MOST_WORDS = 200
_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Values:
    """`Cells` side by side. Rows of any origin can be compared, as their amounts have no codes."""

    amounts: np.ndarray
    words: np.ndarray

    @classmethod
    def of(cls, table: Sequence[Cells]) -> "Values":
        return cls(*(np.column_stack(each) for each in zip(*table, strict=True)))

    @classmethod
    def stacked(cls, *parts: "Values") -> "Values":
        return cls(np.vstack([e.amounts for e in parts]), np.vstack([e.words for e in parts]))

    def __len__(self) -> int:
        return len(self.words)

    def take(self, rows: np.ndarray | slice) -> "Values":
        return Values(self.amounts[rows], self.words[rows])

    def column(self, j: int) -> Cells:
        return Cells(self.amounts[:, j], self.words[:, j])

    def without(self, places: Sequence[int]) -> "Values":
        return Values(np.delete(self.amounts, places, 1), np.delete(self.words, places, 1))

    def tree_inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """The inputs, and which of them have no order."""
        words = [each for each in self.words.T if each.max() > max(each.min(), 0)]
        for at, each in enumerate(words):
            commonness = np.argsort(np.argsort(-np.bincount(each + 1), kind="stable"))
            words[at] = np.minimum(commonness, _MOST_WORDS)[each + 1]
        amounts = self.amounts[:, np.isfinite(self.amounts).any(0)]
        amounts = np.where(np.isfinite(amounts), amounts, np.nanmin(amounts, axis=0) - 1)
        inputs = np.column_stack([amounts, np.zeros(len(self)), *words])
        return inputs, np.arange(inputs.shape[1]) > amounts.shape[1]


def boosted_predictions(
    taught: Values, targets: np.ndarray, asked: Values, n_classes: int | None
) -> np.ndarray:
    """The chance of each class, or, without classes, an amount."""
    x, is_nominal = Values.stacked(taught, asked).tree_inputs()
    kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
    model = kind(
        max_iter=max(20, min(len(taught) // 10, 100, 400 // (n_classes or 1))),
        max_leaf_nodes=15 if len(taught) > 1_000 else 6,
        categorical_features=is_nominal,
        early_stopping=False,
        random_state=0,
    )
    with without_spinning("openmp"):
        model.fit(x[: len(taught)], targets)
        if not n_classes:
            return model.predict(x[len(taught) :])
        chances = np.zeros((len(asked), n_classes))
        chances[:, model.classes_] = model.predict_proba(x[len(taught) :])[:, : len(model.classes_)]
    return chances


def auc(chances: np.ndarray, labels: np.ndarray, people: np.ndarray) -> Estimate:
    scored = score_usefulness(chances, labels, people)
    return scored.auc if scored else UNKNOWN_AUC


def real_or_fake(
    real: Values, fake: Values, real_people: np.ndarray, fake_people: np.ndarray
) -> Estimate:
    """The AUC of telling them apart, cross-validated over people."""
    both, is_fake = Values.stacked(real, fake), np.repeat([0, 1], [len(real), len(fake)])
    people = [np.unique(each, return_inverse=True)[1] for each in (real_people, fake_people)]
    numbers = np.concatenate([people[0], people[1] + _FOLDS * len(real)])
    chances = np.empty((len(both), 2))
    for asked in (numbers % _FOLDS == fold for fold in range(_FOLDS)):
        chances[asked] = boosted_predictions(
            both.take(~asked), is_fake[~asked], both.take(asked), 2
        )
    return auc(chances, is_fake, numbers)
