"""The panel's learning classifiers. Each returns logits for the lesson's scored rows."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor

from attrveil.auditing.lesson import Lesson
from attrveil.auditing.representation import LEADING, NARROW
from attrveil.nn.classifier import fit_logistic, stacked_cross_entropy, train_stack
from attrveil.nn.stack import StackedMLP

_REFERENCE_ROWS = 12_000
_WIDE_TREE_ROWS = 80_000  # scikit-learn copies its input to float64


def linear(lesson: Lesson) -> np.ndarray:
    """Logistic regression, with the penalty chosen on validation rows."""
    return _logistic(lesson, lesson.z.principal)


def whitened_linear(lesson: Lesson) -> np.ndarray:
    """As `linear`, but faint directions count as much as strong ones."""
    return _logistic(lesson, lesson.z.whitened)


def _logistic(lesson: Lesson, form: Tensor) -> np.ndarray:
    x, held_out = lesson.inputs(form, lesson.train), lesson.inputs(form, lesson.validation)
    labels, weights = lesson.tensors(lesson.train)
    best, best_loss = None, np.inf
    for penalty in (3e-1, 3e-2, 3e-3, 3e-4, 3e-5):
        theta = fit_logistic(x, labels, weights, lesson.question.n_classes, penalty, best)
        loss = lesson.validation_loss(held_out @ theta[1:] + theta[0])
        if best is not None and loss > best_loss:
            break
        best, best_loss = theta, loss
    assert best is not None
    return (lesson.inputs(form, lesson.scored) @ best[1:] + best[0]).cpu().numpy()


def network(lesson: Lesson) -> np.ndarray:
    """A two-layer ReLU network, kept at the point where its validation loss was least."""
    z, narrow = lesson.z, lesson.z.width <= NARROW
    form = torch.cat([z.standardised, z.whitened[:, :LEADING]], 1) if narrow else z.principal
    x, held_out = lesson.inputs(form, lesson.train), lesson.inputs(form, lesson.validation)
    labels, weights = lesson.tensors(lesson.train)
    mlp = StackedMLP([x.shape[1], 128, 64, lesson.question.n_classes], [lesson.seed]).to(z.device)
    snapshots = []

    def watch() -> None:
        snapshots.append((lesson.validation_loss(mlp(held_out)[0]), mlp.member(0)))

    train_stack(
        mlp,
        lambda rows: stacked_cross_entropy(mlp(x[rows]), labels[rows]) * weights[rows],
        len(x),
        [lesson.seed],
        epochs=16 if narrow else 6,
        min_steps=min(500, 100 + len(x) // 4),
        weight_decay=0.1 if narrow else 1.0,
        learning_rate=5e-3 if narrow else 2e-3,
        watch=watch,
    )
    best = min(snapshots, key=lambda snapshot: snapshot[0])[1].to(z.device)
    with torch.no_grad():
        return best(lesson.inputs(form, lesson.scored)).cpu().numpy()


def trees(lesson: Lesson) -> np.ndarray:
    """Boosted trees, stopped on validation rows."""
    question, narrow = lesson.question, lesson.z.width <= NARROW

    train = lesson.train if narrow else lesson.some_training_rows(_WIDE_TREE_ROWS)

    def inputs(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([lesson.z.binned[rows], lesson.given[rows].astype(np.uint8)])

    validation = lesson.validation[
        np.isin(question.labels[lesson.validation], question.labels[train])
    ]
    model = HistGradientBoostingClassifier(
        learning_rate=0.1 if narrow and question.n_classes == 2 else 0.25,
        max_iter=max(20, 600 // question.n_classes) if narrow else 120 // question.n_classes + 10,
        max_leaf_nodes=31 if narrow else 15,
        max_bins=255 if narrow else max(31, lesson.given.max() + 1),
        l2_regularization=1.0,
        early_stopping=True,
        n_iter_no_change=15 if narrow else 5,
        random_state=lesson.seed,
    ).fit(
        inputs(train),
        question.labels[train],
        sample_weight=lesson.weights(train),
        X_val=inputs(validation),
        y_val=question.labels[validation],
        sample_weight_val=lesson.weights(validation),
    )
    chances = np.zeros((len(lesson.scored), question.n_classes))
    chances[:, model.classes_] = model.predict_proba(inputs(lesson.scored))
    return np.log(chances + 1e-12)


def neighbours(lesson: Lesson) -> np.ndarray:
    """A weighted vote of the nearest rows, with their number chosen on validation rows."""
    z = lesson.z
    form = z.standardised if z.width <= LEADING else z.principal[:, :LEADING]
    reference = lesson.some_training_rows(_REFERENCE_ROWS)
    x = lesson.inputs(form, reference)
    labels, weights = lesson.tensors(reference)
    ballots = torch.nn.functional.one_hot(labels, lesson.question.n_classes) * weights[:, None]
    half_norms = x.square().sum(1) / 2

    def nearest(rows: np.ndarray, count: int) -> Tensor:
        # Fresh buffers between small results fragment the heap by gigabytes on large data.
        found = labels.new_empty(len(rows), min(count, len(x)))
        buffer = x.new_empty(256, len(x))
        for asked, out in zip(lesson.inputs(form, rows).split(256), found.split(256), strict=True):
            closeness = torch.addmm(-half_norms, asked, x.T, out=buffer[: len(asked)])
            out.copy_(closeness.topk(found.shape[1]).indices)
        return found

    def logits(found: Tensor) -> Tensor:
        return (torch.nn.functional.embedding_bag(found, ballots, mode="sum") + 0.5).log()

    held_out = lesson.validation[:: 1 + len(lesson.validation) // _REFERENCE_ROWS]
    found = nearest(held_out, 60)
    labels, weights = lesson.tensors(held_out)
    count = max(
        (1, 5, 20, 60),
        key=lambda k: float(((logits(found[:, :k]).argmax(1) == labels) * weights).sum()),
    )
    return logits(nearest(lesson.scored, count)).cpu().numpy()
