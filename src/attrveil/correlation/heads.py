"""The linear heads that FR compares: ridge logistic regressions, many solved at once."""

from dataclasses import dataclass

import numpy as np

from attrveil.core.attribute import MISSING, Attribute, cell_codes, cell_counts

PENALTY = 0.01  # on half the squared weights, beside a weighted mean of the log loss
_GRADIENT_TOLERANCE = 1e-5
_MAX_ITERATIONS = 1_000


@dataclass(frozen=True, eq=False)
class Heads:
    """What some heads are fitted to. Both arrays are heads x rows."""

    targets: np.ndarray
    row_weights: np.ndarray  # each head's sum to 1

    def __len__(self) -> int:
        return len(self.targets)


def heads_for(attribute: Attribute, other: Attribute) -> Heads:
    """One head for two classes, else one for each class against the rest; none for one class.

    Rows are weighted so that the cells with `other` count equally on each side of a head, and
    the two sides count equally. Otherwise the heads would mostly repeat the labels' association.
    """
    counts = cell_counts(attribute, other)
    present = np.flatnonzero(counts.any(1))
    classes = present if len(present) > 2 else present[1:]
    known = (attribute.codes != MISSING) & (other.codes != MISSING)
    cells = np.where(known, cell_codes(attribute, other), counts.size)
    by_cell = np.zeros((len(classes), counts.size + 1), dtype=np.float32)
    occupied = np.count_nonzero(counts, axis=1)
    for head, code in enumerate(classes):
        cells_on_side = np.full(attribute.n_classes, occupied.sum() - occupied[code])
        cells_on_side[code] = occupied[code]
        by_cell[head, :-1] = (0.5 / (cells_on_side[:, None] * np.maximum(counts, 1))).ravel()
    return Heads(attribute.codes == classes[:, None], by_cell.take(cells, axis=1))


def with_intercept(latent: np.ndarray) -> np.ndarray:
    return np.column_stack([latent, np.ones(len(latent))]).astype(np.float32)


def ridge(width: int) -> np.ndarray:
    """Each coefficient's penalty. The intercept, which comes last, has none."""
    return np.append(np.full(width - 1, PENALTY), 0.0)


def probabilities(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The logistic function by way of tanh, which is vectorised and cannot overflow."""
    values = (coefficients / 2).astype(np.float32) @ design.T
    np.tanh(values, out=values)
    values += 1
    values /= 2
    return values


def fit_heads(design: np.ndarray, heads: Heads) -> np.ndarray:
    """Coefficients, heads x columns of `design`, from zero to convergence.

    Each head runs its own BFGS, while all share the two matrix products of a gradient.
    """
    width = design.shape[1]
    weighted_targets = (heads.row_weights * heads.targets) @ design

    def gradient(at: np.ndarray, which: np.ndarray) -> np.ndarray:
        weighted = probabilities(design, at)
        weighted *= heads.row_weights[which]
        return weighted @ design - weighted_targets[which] + ridge(width) * at

    coefficients = np.zeros((len(heads), width))
    slope = gradient(coefficients, np.arange(len(heads)))
    # 4 inverts the curvature at zero of the log loss on standardised columns.
    inverse_hessian = np.tile(4 * np.eye(width), (len(heads), 1, 1))
    for _ in range(_MAX_ITERATIONS):
        active = np.flatnonzero(np.abs(slope).max(1) > _GRADIENT_TOLERANCE)
        if not len(active):
            return coefficients
        step = -np.einsum("hij,hj->hi", inverse_hessian[active], slope[active])
        new_slope = gradient(coefficients[active] + step, active)
        inverse_hessian[active] = _bfgs(inverse_hessian[active], step, new_slope - slope[active])
        # A step that overshoots the minimum along its line only teaches the curvature.
        taken = np.sum(new_slope * step, 1) < -0.25 * np.sum(slope[active] * step, 1)
        coefficients[active[taken]] += step[taken]
        slope[active[taken]] = new_slope[taken]
    raise ArithmeticError("The linear heads did not converge. Is the latent standardised?")


def _bfgs(inverse_hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    curvature = np.sum(step * change, 1, keepdims=True)
    scaled = np.divide(step, curvature, out=np.zeros_like(step), where=curvature > 0)
    mapped = np.einsum("hij,hj->hi", inverse_hessian, change)
    half = (step + np.sum(change * mapped, 1, keepdims=True) * scaled) / 2 - mapped
    update = scaled[:, :, None] * half[:, None, :]
    return inverse_hessian + update + update.transpose(0, 2, 1)
