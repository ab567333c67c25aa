"""The one place that decides whether something may be sent, for `release`, `fit` and `audit`.

The exit status, `holds`, the terminal, the page and the write all follow `decide`. It reads
numbers and gives codes; `report/reasons.py` finds the words.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from attrveil.auditing.certificate import Certificate
from attrveil.auditing.findings import Verdict
from attrveil.auditing.verdict import holds, judge, worst
from attrveil.core.records import NOT_IN_JSON, Estimate


class Code(StrEnum):
    """Why the answer is what it is. Programs rely on these, so docs/reference.md lists them."""

    CERTIFIED = "certified"
    MET = "met"
    # An attacker gains too much, or is not shown not to:
    ROW = "row_reveals_secret"
    ROW_WITH_EXTRAS = "row_with_extras_reveals_secret"
    CLASS = "class_exposed"
    POOLED_ROWS = "rows_together_reveal_secret"
    SIDE_INFORMATION = "side_information_reveals_secret"
    SEARCH = "search_reveals_secret"
    FURTHER_VALUE = "true_value_reveals_secret"
    NAMED_PEOPLE = "true_value_names_people"
    ROW_COUNT = "row_count_reveals_secret"
    BLANK_LABELS = "blank_labels_reveal_secret"
    BATCH = "batch_reveals_secret"
    REFRESH = "refresh_reveals_secret"
    # Faults, which need no attack:
    RELEASED_BEFORE = "released_before"
    IDS_CHANGED = "ids_changed"
    POOL_COPIES = "pool_copies_people"
    KEEPS_TOO_LITTLE = "keeps_too_little"
    UNFAITHFUL = "column_unlike_real"


class Aspect(StrEnum):
    """What a synthetic column can get wrong. docs/reference.md lists these too."""

    BLANKS = "blanks"
    WORDS = "categories"
    AMOUNTS = "amounts"
    RANGE = "range"
    TOTAL = "total"
    ROUNDNESS = "roundness"
    WEEKDAYS = "weekdays"
    DAYS_OF_MONTH = "days_of_month"
    MONTHS = "months"
    HOURS = "hours"
    GAPS = "gaps"
    COMBINATIONS = "combinations"
    CHANGES = "changes"
    REPEATS = "repeats"
    STEPS = "steps"
    OWN_LEVELS = "own_levels"
    LAST_ROWS = "last_rows"
    RUNNING_TOTAL = "running_total"
    SIBLINGS = "sibling_tables"
    ALL = "real_or_fake"
    UNSAMPLED = "unsampled_values"  # its `real` is a number of people


@dataclass(frozen=True)
class Flaw:
    """A way in which synthetic rows would mislead: a share, a mean or an AUC, on both sides."""

    aspect: Aspect
    columns: tuple[str, ...]  # the one at fault, and any that it was compared with
    real: float
    synthetic: float
    when: int | None = None  # the hour, weekday, day or month that the shares are of


@dataclass(frozen=True, kw_only=True)
class Measured:
    """An attacker's advantage on one hidden attribute, and the most that it may be."""

    code: Code
    hidden: str
    advantage: Estimate
    limit: float
    subject: str = ""  # the column, class or search that it is about
    hidden_class: str = ""  # if it is the advantage on one class against all the others


@dataclass(frozen=True, kw_only=True)
class Bound(Measured):
    """It must be shown to be within its limit, by a certificate or by its interval."""

    certificate: Certificate | None = None
    doubts: tuple[str, ...] = ()  # why a failed attack would show little

    @property
    def verdict(self) -> Verdict | None:
        return judge(self.limit, self.advantage, self.certificate, bool(self.doubts))


@dataclass(frozen=True, kw_only=True)
class Alarm(Measured):
    """It counts only if it is clearly over its limit.

    Clearly means that its whole interval is over. One of many attacks also has a p-value, and
    `level` is then its share of the false alarms that are allowed.
    """

    p_value: float | None = None
    level: float = 0.0

    @property
    def verdict(self) -> Verdict | None:
        is_over = self.advantage.low > self.limit
        if self.p_value is None:
            return "exceeded" if is_over else None
        if self.advantage.value <= self.limit or self.p_value > self.level:
            return None
        return "exceeded" if is_over else "inconclusive"


@dataclass(frozen=True)
class Fault:
    code: Code
    subject: str = ""
    count: int = 0  # of the people or rows that it concerns
    flaw: Flaw | None = None

    @property
    def verdict(self) -> Verdict | None:
        """A file of little use says nothing about the budget."""
        return None if self.code in (Code.KEEPS_TOO_LITTLE, Code.UNFAITHFUL) else "inconclusive"


@dataclass(frozen=True)
class Evidence:
    bounds: tuple[Bound, ...]
    alarms: tuple[Alarm, ...] = ()
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class Reason:
    code: Code
    text: str = ""
    cause: Bound | Alarm | Fault | None = field(default=None, metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True)
class Decision:
    send: bool
    reasons: tuple[Reason, ...]  # of a no, the clearest leak first; a yes has one
    verdict: Verdict = field(metadata=NOT_IN_JSON)  # how far the budget is shown to be met

    @property
    def codes(self) -> tuple[Code, ...]:
        return tuple(reason.code for reason in self.reasons)


def decide(evidence: Evidence) -> Decision:
    """Send only if every bound holds, no alarm is raised, and there is no fault."""
    failed: list[Bound | Alarm | Fault] = [
        *(bound for bound in evidence.bounds if not holds(bound.verdict)),
        *(alarm for alarm in evidence.alarms if alarm.verdict),
        *evidence.faults,
    ]
    verdict = worst(cause.verdict for cause in (*evidence.bounds, *failed))
    if verdict is None or not evidence.bounds:
        raise ValueError("Without a bound, nothing speaks for sending.")
    if not failed:
        return Decision(True, (Reason(Code(verdict)),), verdict)
    failed.sort(key=lambda cause: cause.verdict != "exceeded")
    return Decision(False, tuple(Reason(cause.code, cause=cause) for cause in failed), verdict)
