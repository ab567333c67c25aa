"""Attacks on a person's matched row.

It is seen alone, with what lies outside the proof (the row order and carried columns), or by
someone who knows one true value of the person.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.feature_extraction.text import HashingVectorizer

from attrveil.auditing.auditor import Auditor, Predicted
from attrveil.auditing.certificate import Certificates
from attrveil.auditing.findings import Findings, HiddenFinding
from attrveil.auditing.panel import AllPredictions
from attrveil.auditing.problem import AuditSettings, ProblemKey, ViewName
from attrveil.auditing.verdict import Claim, DoubtsAboutRoom
from attrveil.core.dataset import Attribute, Dataset
from attrveil.core.records import Estimate
from attrveil.core.runtime import progress
from attrveil.core.sampling import child_rng
from attrveil.releasing.association import combinations
from attrveil.releasing.attackers import (
    AttackedPeople,
    Gain,
    expected_accuracy,
    panel_p_value,
    with_combination,
)
from attrveil.releasing.columns import Column
from attrveil.releasing.histories import person_means
from attrveil.releasing.table_rows import TableRows, TableSpace
from attrveil.releasing.task import Labels, Rows

_WINDOW = 31
_MOST_ORDERS = 4
_SUSPECTS = 3  # columns that are attacked in full, beside the kept ones

Knowledge = tuple[str, np.ndarray, np.ndarray]  # a column's name, its truth, and the comparison


@dataclass(frozen=True)
class MatchedRowAttack:
    hidden: str
    attacker: str
    gain: Estimate  # its advantage, less what the known columns account for
    p_value: float  # corrected for the panel's size, but not for the other attacks
    doubts: tuple[str, ...]  # why its failure would show little; the proof does not rest on it


def attack_matched_rows(
    rows: Rows,
    released: np.ndarray,
    beside: np.ndarray,
    labels: Labels,
    keep: Sequence[Attribute],
    sample: AttackedPeople,
    view: ViewName,
    budgets: Mapping[str, float],
    claims: Callable[[HiddenFinding, MatchedRowAttack, DoubtsAboutRoom], list[Claim]],
    has_inputs: bool = True,
) -> tuple[Findings, list[MatchedRowAttack]]:
    """`released` holds each attacked person's matched row. A ledger has no true inputs."""
    inputs = rows.features(rows.items[sample.rows], with_kept=False) if has_inputs else None
    auditor = _auditor(inputs, labels, keep, sample, "overall")
    if view == "beyond_target" and view not in auditor.plan.undefined:
        auditor = _auditor(inputs, labels, keep, sample, view)
    # Attackers see everything; a recipient who predicts a kept column is not shown it.
    shown = np.hstack([rows.features(released), beside])
    if labels.histories is not None and sample.groups is not None:
        shown = np.hstack([shown, person_means(shown, sample.groups)])
    trainer = auditor.trainer
    predictions: AllPredictions = {}
    for role, values in (("keep", rows.features(released, with_kept=False)), ("hide", shown)):
        problems = {key: each for key, each in trainer.problems.items() if key.role == role}
        z = trainer.represent(values)
        predictions |= replace(trainer, problems=problems).on_release(z) if problems else {}
    predicted = Predicted(z, predictions, auditor.baselines)
    attacks: list[MatchedRowAttack] = []

    def own_claims(found: HiddenFinding, about_room: DoubtsAboutRoom) -> list[Claim]:
        key = ProblemKey(auditor.settings.view, "hide", found.name)
        test = auditor.held_out(key, sample.split.test)
        given = [test.problem.given.codes[test.rows]] if test.problem.given else []
        strata = combinations(labels.strata[sample.rows][test.rows], *given)
        best = trainer.best(key, predictions[key])
        panel = [best.guesses, *(each.argmax(1) for each in predictions[key].test.values())]
        owed = (expected_accuracy(best.guesses, test, strata) - found.chance) / (1 - found.chance)
        gain = Estimate(*(end - owed for end in vars(found.advantage).values()))
        p_value = panel_p_value(panel, test, strata, child_rng(sample.seed, "permutations"))
        attacks.append(MatchedRowAttack(found.name, found.attacker, gain, p_value, found.doubts))
        return claims(found, attacks[-1], about_room)

    findings = auditor.judge(predicted, budgets, certificates=Certificates(), own_claims=own_claims)
    return findings, attacks


def _auditor(
    inputs: np.ndarray | None,
    labels: Labels,
    keep: Sequence[Attribute],
    sample: AttackedPeople,
    view: ViewName,
) -> Auditor:
    kept, hidden = (tuple(each.take(sample.rows) for each in role) for role in (keep, labels.hide))
    data = Dataset(None, kept, hidden, (), sample.groups, None, sample.rows, len(labels.permuted))
    settings = AuditSettings(
        view=view,
        groups_are_people=sample.groups is not None and np.bincount(sample.groups).max() > 1,
        seed=sample.seed,
    )
    return Auditor(data, inputs, sample.split, settings, sample.device)


def side_information(
    keep_order: bool, carried: Sequence[Column], amounts: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """What an attacker makes of them, for these rows. `amounts` are every person's, as released.

    Where an amount follows the order, how far it strays from its neighbours is what the matching
    did to it, and that depends on the class.
    """
    n = len(amounts)
    features = [np.empty((len(rows), 0))]
    orders = [np.arange(n)] if keep_order else []
    if keep_order:
        features += [rows / n, rows % 2, rows % 3]
    for column in carried:
        codes = column.codes[rows]
        features.append(TableSpace([column]).coordinates(codes[:, None]))
        if len(column.amounts):
            features.append(column.values(codes))
            orders.append(np.argsort(column.codes, kind="stable"))
        elif column.n_codes > 2:
            place = np.argsort(np.argsort(np.array(column.words, dtype=object)))
            features += [place[codes], _letters([column.words[code] for code in codes])]
            orders += [np.argsort(place[column.codes], kind="stable")] * column.identifies
    for order in orders[:_MOST_ORDERS]:
        stray = np.empty_like(amounts)
        stray[order] = amounts[order] - uniform_filter1d(amounts[order], _WINDOW, axis=0)
        features.append(stray[rows])
    return np.column_stack(features)


def _letters(words: list[str]) -> np.ndarray:
    """An id may spell out a class, in a prefix or in its last digit."""
    hashing = HashingVectorizer(analyzer="char", lowercase=False, n_features=32, norm=None)
    ends = [[ord(word[0]), ord(word[-1]), len(word)] if word else [0, 0, 0] for word in words]
    return np.hstack([hashing.transform(words).toarray(), ends])


def attack_known_values(
    rows: Rows,
    released: np.ndarray,
    labels: Labels,
    declared: Sequence[str],
    sample: AttackedPeople,
) -> list[Gain]:
    """The largest gain first. `released` holds every person's matched row."""
    if isinstance(rows, TableRows):
        knowledge = list(_suspect_columns(rows, released, sample.rows))
    else:
        knowledge = [
            (each.name, np.eye(each.n_classes)[each.codes[sample.rows]], released[sample.rows, :0])
            for each in labels.keep
            if each.name not in declared
        ]
    features, gains = rows.features(released[sample.rows]), []
    hide = with_combination(labels.hide, sample)
    with progress("Comparing true values with the release", len(knowledge)) as advance:
        for name, truth, comparison in knowledge:
            read = np.hstack([comparison, features])
            gains += [sample.gain(each, name, truth, read, rows.attackers) for each in hide]
            advance(1)
    return sorted(gains, key=lambda each: -each.gain.value)


def _suspect_columns(
    rows: TableRows, released: np.ndarray, people: np.ndarray
) -> Iterator[Knowledge]:
    """A column is suspect if its true and released values together reveal more than its truth."""
    free = [j for j in range(len(rows.columns)) if j not in rows.known]
    added = {
        j: np.sqrt(rows.power(combinations(rows.levels(rows.items, j), rows.levels(released, j))))
        - np.sqrt(rows.powers[j])
        for j in free
    }
    suspects = sorted((j for j in free if j not in rows.kept), key=lambda j: -added[j])
    truth, released = rows.items[people], released[people]
    for j in [j for j in rows.kept if j in free] + suspects[:_SUSPECTS]:
        ranks = rows.columns[j].ranks()
        comparison = [truth[:, j] != released[:, j], ranks[released[:, j]] - ranks[truth[:, j]]]
        known = rows.space.only([j, *rows.known]).coordinates(truth)
        yield rows.columns[j].name, known, np.column_stack(comparison)
