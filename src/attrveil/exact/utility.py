"""How well a recipient's model predicts a kept column."""

from dataclasses import dataclass, replace

import numpy as np

from attrveil.auditing.problem import overall
from attrveil.auditing.usefulness import score_usefulness
from attrveil.core.dataset import BLANK, Attribute
from attrveil.core.records import Estimate
from attrveil.exact.gain import Sample
from attrveil.exact.table_rows import TableRows
from attrveil.exact.task import Pool, Rows


@dataclass(frozen=True)
class Use:
    auc: Estimate
    utility: float | None  # its gain in AUC over guessing, as a share of the raw rows' gain


@dataclass(frozen=True)
class KeptUtility:
    name: str
    raw_auc: Estimate
    within_release: Use  # trained and scored on released rows; the matching flatters this
    joined_back: Use  # the same model, scored against each person's true value
    on_raw_rows: Use  # trained on the release, and scored on raw rows whose slots it never saw


def kept_utility(
    rows: Rows, pool: Pool, slot_of_row: np.ndarray, kept: Attribute, sample: Sample
) -> KeptUtility:
    people, n = sample.rows, len(sample.rows)
    members = rows.attackers[:1]
    if kept.n_classes > 2:
        kept = kept.only(np.array(kept.classes) != BLANK)
    truth = kept.codes[people]
    train, validation, test = sample.parts
    test = test[truth[test] >= 0]

    def labels_of(slots: np.ndarray) -> np.ndarray:
        """A slot's own kept cell. Vectors have none, so the recipient is given the true one."""
        return rows.kept_classes(kept, pool.slots[slots]) if isinstance(rows, TableRows) else truth

    def chances(learnt: np.ndarray, labels: np.ndarray, scored: np.ndarray) -> np.ndarray:
        values = rows.features(np.concatenate([learnt, scored]), with_kept=False)
        # Rows are scored whether or not they have a label.
        codes = np.concatenate([labels, np.zeros(len(scored), dtype=labels.dtype)])
        problem = overall(replace(kept, codes=codes, amounts=None))
        parts = (train, validation, n + np.arange(len(scored)))
        return np.exp(next(iter(sample.predict(values, problem, members, parts).test.values())))

    def auc(found: np.ndarray, labels: np.ndarray) -> Estimate:
        scored = score_usefulness(
            found, labels, None if sample.groups is None else sample.groups[test]
        )
        return scored.auc if scored else Estimate(0.5, 0.0, 1.0)

    raw, slots = rows.items[people], slot_of_row[people]
    baseline = auc(chances(raw, truth, raw[test]), truth[test])
    released = pool.slots[slots]
    inside, outside = np.split(
        chances(released, labels_of(slots), np.concatenate([released[test], raw[test]])), 2
    )

    def use(found: np.ndarray, labels: np.ndarray) -> Use:
        area = auc(found, labels)
        return Use(
            area, (area.value - 0.5) / (baseline.value - 0.5) if baseline.low > 0.5 else None
        )

    return KeptUtility(
        kept.name,
        baseline,
        use(inside, labels_of(slots)[test]),
        use(inside, truth[test]),
        use(outside, truth[test]),
    )
