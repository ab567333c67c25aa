"""Fit the posterior so that every row also gets a prediction from models that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor, nn

from attrveil.core.attribute import Attribute, cell_codes
from attrveil.core.progress import progress
from attrveil.core.seeds import child_seed
from attrveil.core.split import deal
from attrveil.hiders.code.forest import MAX_LEAVES, Forest
from attrveil.hiders.code.posterior import Posterior, log_factors, log_joint
from attrveil.nn.classifier import fit_logistic, train_stack, whitening
from attrveil.nn.network import Network
from attrveil.nn.stack import StackedMLP, linear_layer

_MAX_TREE_LOGITS = 40  # boosting grows a tree per logit per step
_NEGLIGIBLE = 0.08  # a model with less weight than this in the blend is dropped


@dataclass(frozen=True)
class Effort:
    folds: int
    network_epochs: int  # none for no network
    tree_rate: float


THOROUGH = Effort(folds=5, network_epochs=8, tree_rate=0.1)
QUICK = Effort(folds=3, network_epochs=0, tree_rate=0.3)


class CrossFit:
    """`held_out` has each row's logits from the other folds; `posterior()` serves new rows."""

    def __init__(
        self,
        x: np.ndarray,
        kept: Attribute,
        hidden: Attribute,
        groups: np.ndarray | None,
        effort: Effort,
        seed: int,
        device: torch.device,
    ) -> None:
        self.x, self.kept, self.hidden = x, kept, hidden
        self.effort, self.seed, self.device = effort, seed, device
        self.cells = cell_codes(kept, hidden)
        self.fold = deal(self.cells, groups, [1] * effort.folds, child_seed(seed, "folds"))
        self.n_logits = kept.n_classes * (1 + hidden.n_classes)
        rotated = self._rotate()
        with progress("Modelling the labels", 3) as advance:
            parts = {"linear": self._linear(rotated)}
            advance(1)
            if effort.network_epochs:
                parts["network"] = self._network(rotated)
            advance(1)
            if (trees := self._trees(parts)) is not None:
                parts["trees"] = trees
            advance(1)
        weights, _ = self._blend(parts, np.arange(len(x)))
        parts = {k: v for k, v in parts.items() if k == "linear" or weights[k].max() > _NEGLIGIBLE}
        self.weights, self.bias = self._blend(parts, np.arange(len(x)))
        self.held_out = sum((parts[k] * self.weights[k] for k in parts), self.bias)

    def posterior(self) -> Posterior:
        """Linear models and networks are averaged over the folds; trees are refitted."""
        weight, bias = self._unrotate(self._theta[1:], self._theta[0])
        scale = torch.as_tensor(self.weights["linear"])
        linear = linear_layer(weight * scale, bias * scale + torch.as_tensor(self.bias))
        network = self._merged_network() if "network" in self.weights else None
        forest = self._refitted_forest() if "trees" in self.weights else None
        return Posterior(Network(nn.Sequential(linear)), network, forest)

    def _rotate(self) -> Tensor:
        x = torch.tensor(self.x, device=self.device)
        self._mean, spread = x.mean(0), x.std(0)
        spread = torch.where(spread > 1e-6 * self._mean.abs() + 1e-30, spread, torch.inf)
        x.sub_(self._mean).div_(spread)
        rotation = whitening(x, 1.0)
        self._rotation = rotation / spread[:, None]
        return x @ rotation

    def _unrotate(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        weight = self._rotation @ weight
        return weight.cpu(), (bias - self._mean @ weight).cpu()

    def _blocks(self) -> list[tuple[np.ndarray, Attribute, np.ndarray]]:
        """For each block of logits: the rows that teach it, their labels, and its columns."""
        n_kept, n_hidden = self.kept.n_classes, self.hidden.n_classes
        return [(np.ones(len(self.x), dtype=bool), self.kept, np.arange(n_kept))] + [
            (self.kept.codes == y, self.hidden, n_kept + y * n_hidden + np.arange(n_hidden))
            for y in range(n_kept)
        ]

    def _linear(self, x: Tensor) -> np.ndarray:
        """The hidden blocks share their slopes, so a rare cell borrows from the common ones."""
        n_kept = self.kept.n_classes
        marks = 4 * torch.eye(n_kept, device=self.device)[self.kept.codes]
        kept = self._logistic_folds(x, self.kept)
        hidden = self._logistic_folds(torch.cat([x, marks], 1), self.hidden)
        slopes = hidden[:, :-n_kept].repeat(1, 1, n_kept)
        slopes[:, 0] += 4 * hidden[:, -n_kept:].flatten(1)
        thetas = torch.cat([kept, slopes], 2)
        self._theta = thetas.mean(0)
        held_out = np.empty((len(x), self.n_logits), dtype=np.float32)
        for fold, theta in enumerate(thetas):
            rows = self.fold == fold
            held_out[rows] = (x[rows] @ theta[1:] + theta[0]).cpu().numpy()
        return held_out

    def _logistic_folds(self, x: Tensor, attribute: Attribute) -> Tensor:
        labels = torch.tensor(attribute.codes, device=self.device)

        def fit(fold: int, penalty: float, start: Tensor | None) -> Tensor:
            weights = torch.tensor(self.fold != fold, device=self.device) + 1e-9
            return fit_logistic(x, labels, weights, attribute.n_classes, penalty, start)

        best, best_loss, chosen, first = None, np.inf, 0.0, self.fold == 0
        for penalty in (3e-2, 1e-2, 3e-3, 1e-3, 2e-4, 3e-5):
            theta = fit(0, penalty, best)
            loss = nn.functional.cross_entropy(x[first] @ theta[1:] + theta[0], labels[first])
            if best is not None and loss > best_loss:
                break
            best, best_loss, chosen = theta, float(loss), penalty
        assert best is not None
        # From zero: started at another fold's answer, a fit would keep a trace of its own rows.
        return torch.stack([best, *(fit(k, chosen, None) for k in range(1, self.effort.folds))])

    def _network(self, x: Tensor) -> np.ndarray:
        folds, n_kept = self.effort.folds, self.kept.n_classes
        seeds = [child_seed(self.seed, "network", fold) for fold in range(folds)]
        self._mlp = mlp = StackedMLP([x.shape[1], 96, self.n_logits], seeds).to(self.device)
        cells = torch.tensor(self.cells, device=self.device)
        teaches = torch.tensor(self.fold != np.arange(folds)[:, None], device=self.device)

        def batch_loss(rows: Tensor) -> Tensor:
            shared = rows[0]  # one batch for all folds, each ignoring its own rows
            log_chances = log_joint(mlp(x[shared]).transpose(1, 2), n_kept)
            truth = cells[shared].expand(folds, 1, -1)
            return -log_chances.gather(1, truth)[:, 0] * teaches[:, shared]

        epochs, min_steps = self.effort.network_epochs, min(400, 60 + len(x) // 8)
        train_stack(
            mlp, batch_loss, len(x), seeds[:1], epochs=epochs, min_steps=min_steps, weight_decay=1.0
        )
        held_out = np.empty((len(x), self.n_logits), dtype=np.float32)
        for fold in range(folds):
            rows = self.fold == fold
            held_out[rows] = Network(mlp.member(fold)).apply(x[rows].cpu().numpy())
        return held_out

    def _merged_network(self) -> Network:
        """The folds' networks side by side, as one wide network."""
        (first, first_bias), (last, last_bias) = [
            (weight.detach(), bias.detach()) for weight, bias in self._mlp.layers
        ]
        scale = torch.as_tensor(self.weights["network"])
        hidden = linear_layer(*self._unrotate(torch.cat(list(first), 1), first_bias.flatten()))
        output = linear_layer(
            last.flatten(0, 1).cpu() * scale / len(last), last_bias.mean(0).cpu() * scale
        )
        return Network(nn.Sequential(hidden, nn.ReLU(), output))

    def _trees(self, others: dict[str, np.ndarray]) -> np.ndarray | None:
        """None if the first fold shows that trees add nothing, as is usual on embeddings."""
        if self.n_logits > _MAX_TREE_LOGITS or len(self.x) < 200:
            return None
        held_out = np.zeros((len(self.x), self.n_logits), dtype=np.float32)
        self._steps: dict[int, int] = {}
        for fold in range(self.effort.folds):
            rows = np.flatnonzero(self.fold == fold)
            if not len(rows) or not (models := self._boost(self.fold != fold, rows)):
                return None
            held_out[rows] = self._checked_forest(models, rows).logits(self.x[rows], self.n_logits)
            if fold == 0:
                weights, _ = self._blend({**others, "trees": held_out}, rows)
                if weights["trees"].max() < 0.3:
                    return None
        return held_out

    def _boost(
        self, train: np.ndarray, stop_on: np.ndarray
    ) -> list[tuple[HistGradientBoostingClassifier, np.ndarray, float]]:
        """A block's first fit finds its number of steps, which later fits reuse."""
        models, wide = [], self.x.shape[1] > 128
        for block, (teaches, attribute, columns) in enumerate(self._blocks()):
            labels = attribute.codes[train & teaches]
            watched = stop_on[teaches[stop_on] & np.isin(attribute.codes[stop_on], labels)]
            stopping = block not in self._steps
            if len(np.unique(labels)) < 2 or (stopping and not len(watched)):
                continue
            rate = max(self.effort.tree_rate, 0.25 if wide else 0.0)
            model = HistGradientBoostingClassifier(
                learning_rate=rate,
                max_iter=self._steps.get(block, int(25 / rate)),
                max_leaf_nodes=MAX_LEAVES,
                max_bins=31 if wide else 255,
                l2_regularization=1.0,
                early_stopping=stopping,
                n_iter_no_change=round(1.2 / rate),
                tol=2e-4,
                random_state=self.seed,
            )
            watch = (
                {"X_val": self.x[watched], "y_val": attribute.codes[watched]} if stopping else {}
            )
            model.fit(self.x[train & teaches], labels, **watch)
            self._steps[block] = model.n_iter_
            models.append((model, columns[model.classes_], 1.0))
        return models

    def _checked_forest(
        self,
        models: Sequence[tuple[HistGradientBoostingClassifier, np.ndarray, float]],
        rows: np.ndarray,
    ) -> Forest:
        forest, (model, columns, _) = Forest.from_sklearn(models), models[0]
        expected = model.decision_function(self.x[rows[:64]]).reshape(len(rows[:64]), -1)
        read = forest.logits(self.x[rows[:64]], self.n_logits)[:, columns[-expected.shape[1] :]]
        if not np.allclose(read, expected, atol=1e-3):
            raise RuntimeError("This scikit-learn stores trees in a way that attrveil cannot read.")
        return forest

    def _refitted_forest(self) -> Forest:
        models = self._boost(np.ones(len(self.x), dtype=bool), np.arange(0))
        weights = self.weights["trees"]
        return Forest.from_sklearn([(m, cols, float(weights[cols[0]])) for m, cols, _ in models])

    def _blend(
        self, parts: dict[str, np.ndarray], rows: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Weights for each model and factor, and a bias, by held-out loss. This calibrates too."""
        n_kept = self.kept.n_classes
        rows = rows[:: 1 + len(rows) * self.n_logits // 1_000_000]
        logits = torch.tensor(np.stack([part[rows].T for part in parts.values()]))
        cells, kept = (torch.tensor(each[rows])[None] for each in (self.cells, self.kept.codes))
        factor = (torch.arange(self.n_logits) >= n_kept).long()
        roots = torch.full((len(parts), 2), len(parts) ** -0.5, requires_grad=True)
        bias = torch.zeros(self.n_logits, requires_grad=True)
        optimiser = torch.optim.LBFGS([roots, bias], max_iter=30, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            blended = (logits * roots.square()[:, factor, None]).sum(0) + bias[:, None]
            of_kept, of_hidden = log_factors(blended, n_kept)
            fit = of_kept.gather(0, kept).mean() + of_hidden.flatten(0, 1).gather(0, cells).mean()
            # The penalty keeps separable data from driving the weights to infinity.
            value = (roots.pow(4).sum() + 0.1 * bias.square().sum()) / len(rows) - fit
            value.backward()
            return value

        with torch.enable_grad():
            optimiser.step(loss)
        weights = roots.detach().square()[:, factor].numpy()
        return dict(zip(parts, weights, strict=True)), bias.detach().numpy()
