"""The attacker who holds all the released rows of a person."""

import numpy as np
from scipy import sparse

from attrveil.auditing.panel import Answers, ask_panel
from attrveil.auditing.question import Question
from attrveil.auditing.representation import NARROW, Representation


def pooled_answers(
    z: Representation | None,
    question: Question,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    groups: np.ndarray,
    single: Answers,
    seed: int,
) -> Answers:
    """Average each attacker's evidence over a group, and also learn from group summaries.

    The summaries find what no single row shows, such as how much a person's rows vary.
    """
    _, validation, test = (question.labelled(each) for each in rows)
    pooled = Answers()
    for name in single.test:
        pooled.validation[name] = _group_mean(single.validation[name], groups[validation])
        pooled.test[name] = _group_mean(single.test[name][: len(test)], groups[test])
    if z is None:
        return pooled
    if z.symbols is not None:
        form = np.eye(z.symbols.max() + 2, dtype=np.float32)[z.symbols]
    else:
        form = (z.standardised if z.width <= NARROW // 2 else z.principal[:, :32]).cpu().numpy()
    summary = np.zeros((len(form), 2 * form.shape[1]), dtype=np.float32)
    for part in rows:
        mean = _group_mean(form[part], groups[part])
        spread = _group_mean((form[part] - mean) ** 2, groups[part])
        summary[part] = np.hstack([mean, np.sqrt(spread)])
    summaries = Representation(summary, rows[0], z.device)
    learned = ask_panel(summaries, question, rows, ("linear", "quadratic"), seed)
    for name in learned.test:
        pooled.validation[f"{name} on summaries"] = learned.validation[name]
        pooled.test[f"{name} on summaries"] = learned.test[name]
    pooled.failures.extend(learned.failures)
    return pooled


def _group_mean(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row replaced by the mean of its group."""
    if not len(groups):
        return values
    _, number, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members = sparse.csr_array((1 / sizes[number], (number, np.arange(len(number)))))
    return (members @ values)[number].astype(np.float32)
