"""Boosted trees for each block of the posterior's logits, read from scikit-learn as a `Forest`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from attrveil.core.dataset import Attribute
from attrveil.core.runtime import without_spinning
from attrveil.stages.forest import MAX_LEAVES, Forest

WIDE = 128
_RARE = 0.004  # a column that departs from its median in fewer rows costs time and adds nothing
_MIN_LEAF_ROWS = 20


class Booster:
    """A block's first fit finds its number of steps, which the later fits reuse."""

    def __init__(
        self, x: np.ndarray, kept: Attribute, hidden: Attribute, rate: float, seed: int
    ) -> None:
        sample = x[:: 1 + len(x) // 20_000]
        varied = np.count_nonzero(sample != np.median(sample, 0), 0)
        enough = min(max(_RARE * len(sample), _MIN_LEAF_ROWS), varied.max())
        self.columns = np.flatnonzero(varied >= enough)
        self.x, self.seed, self.wide = x, seed, len(self.columns) > WIDE
        self.rate = max(rate, 0.25) if self.wide else rate
        n_kept, n_hidden = kept.n_classes, hidden.n_classes
        self.n_logits = n_kept * (1 + n_hidden)
        # For each block: the rows that teach it, their labels, and its logits.
        self.blocks = [(np.ones(len(x), dtype=bool), kept.codes, np.arange(n_kept))] + [
            (kept.codes == y, hidden.codes, n_kept + y * n_hidden + np.arange(n_hidden))
            for y in range(n_kept)
        ]
        self.steps: dict[int, int] = {}

    @without_spinning("openmp")
    def forest(self, train: np.ndarray) -> Forest | None:
        """Learn from the rows that `train` marks."""
        models = []
        for block, (teaches, codes, logits) in enumerate(self.blocks):
            labels = codes[train & teaches]
            watched = ~train & teaches & np.isin(codes, labels)
            stopping = block not in self.steps
            if len(np.unique(labels)) < 2 or (stopping and not watched.any()):
                continue
            model = HistGradientBoostingClassifier(
                learning_rate=self.rate,
                max_iter=self.steps.get(block, int(25 / self.rate)),
                max_leaf_nodes=MAX_LEAVES,
                min_samples_leaf=_MIN_LEAF_ROWS,
                max_bins=31 if self.wide else 255,
                l2_regularization=1.0,
                early_stopping=stopping,
                n_iter_no_change=round(1.2 / self.rate),
                tol=4e-4,
                random_state=self.seed,
            )
            watch = {"X_val": self._read(watched), "y_val": codes[watched]} if stopping else {}
            model.fit(self._read(train & teaches), labels, **watch)
            if stopping:  # the last steps gained nothing
                self.steps[block] = max(1, model.n_iter_ - model.n_iter_no_change // 2)
            models.append((model, logits[model.classes_], 1.0))
        if not models:
            return None
        forest = read_forest(models)
        feature = np.where(forest.feature < 0, -1, self.columns[forest.feature]).astype(np.int32)
        forest = replace(forest, feature=feature)
        self._check(forest, *models[0][:2])
        return forest

    def _read(self, marked: np.ndarray) -> np.ndarray:
        return self.x[np.ix_(marked, self.columns)]

    def _check(
        self, forest: Forest, model: HistGradientBoostingClassifier, logits: np.ndarray
    ) -> None:
        sample = self.x[:64]
        expected = model.decision_function(sample[:, self.columns]).reshape(len(sample), -1)
        read = forest.logits(sample, self.n_logits)[:, logits[-expected.shape[1] :]]
        if not np.allclose(read, expected, atol=1e-3):
            raise RuntimeError("This scikit-learn stores trees in a way that attrveil cannot read.")


def mean_forest(forests: Sequence[Forest], weights: np.ndarray) -> Forest:
    """The folds' trees together, with each logit scaled by its weight."""
    parts = [each.tensors() for each in forests]
    joined = Forest(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    scale = weights[joined.output, None] / len(forests)
    return replace(joined, value=(joined.value * scale).astype(np.float32))


def read_forest(
    models: Sequence[tuple[HistGradientBoostingClassifier, np.ndarray, float]],
) -> Forest:
    """Each model comes with the logit number of each of its classes, and a weight."""
    trees = []
    for model, outputs, weight in models:
        # scikit-learn has no public view of its trees; the posterior checks what is read here.
        for step, predictors in enumerate(model._predictors):
            for index, predictor in enumerate(predictors):
                start = model._baseline_prediction[0, index] if step == 0 else 0.0
                nodes = np.zeros(2 * MAX_LEAVES - 1, predictor.nodes.dtype)
                nodes["is_leaf"] = True
                nodes[: len(predictor.nodes)] = predictor.nodes
                nodes["value"] = (nodes["value"] + start) * weight
                trees.append((nodes, outputs[index - len(predictors)]))
    nodes = np.stack([each for each, _ in trees])
    threshold = nodes["num_threshold"].astype(np.float32)
    rounded_up = threshold > nodes["num_threshold"]
    return Forest(
        feature=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
        threshold=np.where(rounded_up, np.nextafter(threshold, -np.inf), threshold),
        left=nodes["left"].astype(np.int32),
        right=nodes["right"].astype(np.int32),
        value=nodes["value"].astype(np.float32),
        output=np.array([output for _, output in trees], dtype=np.int32),
    )
