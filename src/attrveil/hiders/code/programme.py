"""The linear programme: send regions to symbols so as to serve the kept attributes within budget.

A cell is a (kept class, hidden class) pair. Everything is linear in the *rates*: for each symbol
and cell, the share of the cell's rows that get the symbol. There is one symbol for each kept class,
since reducing any richer output to its best guess keeps its accuracy and cannot leak more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from attrveil.core.attribute import Attribute, cell_codes, classes_within, combine

_OVERSHOOT_COST = 100.0


@dataclass(frozen=True, eq=False)
class Attack:
    """The best attacker's balanced accuracy is the sum over symbols and strata of the top class."""

    name: str
    weights: np.ndarray  # (strata, classes, cells)

    def advantage(self, rates: np.ndarray) -> float:
        accuracy = np.einsum("spc,zc->zsp", self.weights, rates).max(2).sum()
        chance = 1 / self.weights.shape[1]
        return float((accuracy - chance) / (1 - chance))


@dataclass(frozen=True, eq=False)
class Goal:
    gain: np.ndarray  # (symbols, cells): the mean accuracy on the kept attributes is gain . rates
    attacks: tuple[
        Attack, ...
    ]  # each hidden attribute, then their combination if there are several
    counts: np.ndarray  # of rows in each cell

    def accuracy(self, rates: np.ndarray) -> float:
        return float(np.sum(self.gain * rates))


def make_goal(keep: Sequence[Attribute], hide: Sequence[Attribute], view: str, metric: str) -> Goal:
    kept, hidden = combine(keep), combine(hide)
    counts = np.bincount(cell_codes(kept, hidden), minlength=kept.n_classes * hidden.n_classes)
    kept_of, hidden_of = np.divmod(np.arange(len(counts)), hidden.n_classes)

    def shares(*labels: np.ndarray) -> np.ndarray:
        """Each cell's weight when every combination of these labels weighs the same."""
        stratum = np.unique(np.stack(labels), axis=1, return_inverse=True)[1].ravel()
        totals = np.bincount(stratum, counts)
        return counts / np.maximum(totals[stratum], 1) / np.count_nonzero(totals)

    nothing = np.zeros_like(kept_of)
    gain = np.zeros((kept.n_classes, len(counts)))
    for each in keep:
        of_symbol = classes_within(each, kept)
        label = of_symbol[kept_of]
        if view == "beyond_target":
            weight = shares(label, hidden_of)
        else:
            weight = shares(label if metric == "balanced" else nothing)
        gain += (of_symbol[:, None] == label) * weight / len(keep)
    attacks = []
    stratum = kept_of if view == "beyond_target" else nothing
    for each in [*hide, hidden] if len(hide) > 1 else hide:
        label = classes_within(each, hidden)[hidden_of]
        weights = np.zeros((stratum.max() + 1, each.n_classes, len(counts)))
        weights[stratum, label, np.arange(len(counts))] = shares(stratum, label)
        attacks.append(Attack(each.name, weights))
    return Goal(gain, tuple(attacks), counts)


def solve(
    goal: Goal, mass: np.ndarray, aims: Sequence[float], offset: np.ndarray | None = None
) -> np.ndarray:
    """The (symbols, regions) chances of sending each region to each symbol.

    `mass` is (regions, cells), the share of each cell in each region; the rates are taken to be
    chances @ mass + offset. `aims` has an advantage for each attack.
    """
    n_symbols, n_regions = len(goal.gain), len(mass)
    offset = np.zeros_like(goal.gain) if offset is None else offset
    each_symbol = sparse.eye_array(n_symbols)
    # Variables: the chances; for each attack, its top class's weight by symbol and stratum; and
    # an overshoot, which an offset can make unavoidable.
    blocks: list[list[sparse.sparray | None]] = []
    limits = []
    for index, (attack, aim) in enumerate(zip(goal.attacks, aims, strict=True)):
        n_strata, n_classes, _ = attack.weights.shape
        weights = attack.weights.reshape(n_strata * n_classes, -1)
        n_tops = n_symbols * n_strata
        under_top: list[sparse.sparray | None] = [None] * (len(aims) + 2)
        under_top[0] = sparse.kron(each_symbol, weights @ mass.T)
        under_top[1 + index] = -sparse.kron(sparse.eye_array(n_tops), np.ones((n_classes, 1)))
        within_aim: list[sparse.sparray | None] = [None] * (len(aims) + 2)
        within_aim[1 + index] = sparse.csr_array(np.ones((1, n_tops)))
        within_aim[-1] = sparse.csr_array([[-1.0]])
        blocks += [under_top, within_aim]
        limits += [-(offset @ weights.T).ravel(), [(1 + aim * (n_classes - 1)) / n_classes]]
    inequalities = sparse.block_array(blocks, format="csr")
    n_chances, n_variables = n_symbols * n_regions, inequalities.shape[1]
    cost = np.zeros(n_variables)
    cost[:n_chances], cost[-1] = -(goal.gain @ mass.T).ravel(), _OVERSHOOT_COST
    one_symbol_each = sparse.kron(np.ones((1, n_symbols)), sparse.eye_array(n_regions), "csr")
    one_symbol_each.resize(n_regions, n_variables)
    # Scaled up, or the solver's absolute tolerances would swamp the smallest regions.
    result = optimize.linprog(
        cost * n_regions,
        A_ub=inequalities * n_regions,
        b_ub=np.concatenate(limits) * n_regions,
        A_eq=one_symbol_each,
        b_eq=np.ones(n_regions),
        method="highs",
    )
    if result.status != 0:
        raise RuntimeError(f"The code's linear programme was not solved: {result.message}")
    return result.x[:n_chances].reshape(n_symbols, n_regions)
