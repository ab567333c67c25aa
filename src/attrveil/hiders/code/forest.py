"""Boosted trees as plain arrays, evaluated by table look-ups instead of walking them.

A tree has at most 16 leaves, numbered from the left. A test that sends a row right rules out the
leaves on its left, and the row ends in the first leaf that no test ruled out (QuickScorer; Lucchese
et al., 2015). What a feature's value rules out in every tree is one row of a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

MAX_LEAVES = 16
_TABLE_ROWS = 256  # features with few thresholds share a table, up to this size
_CHUNK = 512


@dataclass(frozen=True, eq=False)
class Forest:
    """Nodes are (trees, nodes), root first. A row goes left when its value <= threshold."""

    feature: np.ndarray  # -1 at a leaf
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    output: np.ndarray  # the logit that each tree adds to

    @classmethod
    def from_sklearn(
        cls, models: Sequence[tuple[HistGradientBoostingClassifier, np.ndarray, float]]
    ) -> "Forest":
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
        return cls(
            feature=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
            threshold=np.where(rounded_up, np.nextafter(threshold, -np.inf), threshold),
            left=nodes["left"].astype(np.int32),
            right=nodes["right"].astype(np.int32),
            value=nodes["value"].astype(np.float32),
            output=np.array([output for _, output in trees], dtype=np.int32),
        )

    def logits(self, x: np.ndarray, n_outputs: int) -> np.ndarray:
        tables, leaf_values = self._compiled
        n_trees = len(self.output)
        to_outputs = torch.tensor(np.eye(n_outputs, dtype=np.float32)[self.output])
        first_leaf = np.arange(n_trees, dtype=np.int32) * MAX_LEAVES
        keys = [_table_rows(x, features) for features, _ in tables]
        logits = np.empty((len(x), n_outputs), dtype=np.float32)
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            alive = np.full((len(x[rows]), n_trees), 0xFFFF, dtype=np.uint16)
            for key, (_, table) in zip(keys, tables, strict=True):
                alive &= table[key[rows]]
            # The lowest set bit is a power of two, so its float exponent is the leaf's number.
            leaf = (alive & -alive).astype(np.float32).view(np.int32)
            leaf >>= 23
            leaf += first_leaf - 127
            values = leaf_values.index_select(0, torch.from_numpy(leaf).view(-1))
            logits[rows] = (values.view(-1, n_trees) @ to_outputs).numpy()
        return logits

    @cached_property
    def _compiled(
        self,
    ) -> tuple[list[tuple[list[tuple[int, np.ndarray]], np.ndarray]], torch.Tensor]:
        leaf_values = np.zeros((len(self.output), MAX_LEAVES), dtype=np.float32)
        survivors = np.zeros(self.feature.shape, dtype=np.uint16)

        def number_leaves(tree: int, node: int, first: int) -> int:
            if self.feature[tree, node] < 0:
                leaf_values[tree, first] = self.value[tree, node]
                return first + 1
            middle = number_leaves(tree, self.left[tree, node], first)
            survivors[tree, node] = 0xFFFF ^ ((1 << middle) - (1 << first))
            return number_leaves(tree, self.right[tree, node], middle)

        for tree in range(len(self.output)):
            number_leaves(tree, 0, 0)
        tables: list[tuple[list[tuple[int, np.ndarray]], np.ndarray]] = []
        for feature in np.unique(self.feature[self.feature >= 0]):
            trees, nodes = np.nonzero(self.feature == feature)
            thresholds, rank = np.unique(self.threshold[trees, nodes], return_inverse=True)
            table = np.full((len(thresholds) + 1, len(self.output)), 0xFFFF, dtype=np.uint16)
            np.bitwise_and.at(table, (rank + 1, trees), survivors[trees, nodes])
            table = np.bitwise_and.accumulate(table, axis=0)
            features = [(int(feature), thresholds)]
            if tables and len(tables[-1][1]) * len(table) <= _TABLE_ROWS:
                earlier, shared = tables.pop()
                features = earlier + features
                table = (shared[:, None] & table[None]).reshape(-1, len(self.output))
            tables.append((features, table))
        return tables, torch.from_numpy(leaf_values.ravel())


def _table_rows(x: np.ndarray, features: list[tuple[int, np.ndarray]]) -> np.ndarray:
    key = np.zeros(len(x), dtype=np.intp)
    for feature, thresholds in features:
        column = x[:, feature]
        key *= len(thresholds) + 1
        key += column > thresholds[0] if len(thresholds) == 1 else thresholds.searchsorted(column)
    return key
