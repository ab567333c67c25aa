"""The limits of a release, and what its owner should look at, in words."""

from collections.abc import Iterator, Mapping, Sequence

from attrveil.core.cells import listed
from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.records import jsonable
from attrveil.releasing.attacks.recipient import Recipient
from attrveil.releasing.attacks.target import Terms
from attrveil.releasing.blocks.rare_values import LostValues
from attrveil.releasing.ledger.batches import Batch
from attrveil.releasing.measures.scope import POORLY_MATCHED, SEARCHABLE, Scope
from attrveil.report.decision import counted
from attrveil.report.decision import listed as in_a_sentence
from attrveil.report.release_utility import given

_NAMED_COLUMNS = 6
_MANY_BREACHES = 0.02  # released rows for each person
_PEOPLE = "person", "people"
# They hold for every release, so the terminal leaves them to the page.
STANDING_LIMITS = (
    "attrveil does not judge which columns are sensitive. Hide or drop any other that is.",
    "The file shows general patterns, such as which columns go together.",
    "The budget is an average over people, so a few people's secrets may be easier to guess.",
    "There is no differential privacy. A real value can appear in the file if five or more people "
    "have it. Rarer values appear only by coincidence.",
    "Hiding is not fairness. Scores may be less accurate for one group, and one score alone should "
    "not decide anything about a person.",
)


def against(scope: Scope, recipient: Recipient) -> str:
    if not recipient.identified:
        return "an anonymous recipient, who may know anything of anyone but has no keys"
    beyond = f" beyond {unchanged}" if (unchanged := given(jsonable(scope))) else ""
    knows = "knows no" if recipient.knows_nothing_else else "learns at most one further"
    return f"an identified recipient, who {knows} true value of a person{beyond}"


def not_covered(
    scope: Scope, terms: Terms, recipient: Recipient, budgets: Mapping[str, float]
) -> Iterator[str]:
    for name in terms.uncleared:
        yield (
            f"Taken by themselves, the refreshed people are not shown to be within the budget for "
            f"{name}. The answer is an average over everyone, and they may lose more."
        )
    if scope.group and not scope.whole_people:
        yield (
            "The proof covers one row, not a person. Whoever can tell which released rows are "
            "one person's may learn more."
        )
    for hidden in scope.hidden:
        if hidden.rare_classes:
            yield (
                f"In {hidden.rare_classes} of the classes of {hidden.name}, there are fewer than "
                f"{SEARCHABLE} people. The attacks cannot tell whether the file exposes them."
            )
        if hidden.least_shown_gain > 2 * budgets[hidden.name]:
            gain = f"{min(hidden.least_shown_gain, 1):.2f}"
            gain += f" on {hidden.name}" * (len(scope.hidden) > 1)
            yield f"With so few people, the attacks could miss an advantage of up to {gain}."
        if len(classes := hidden.classes) > 2:
            yield (
                f"The classes of {hidden.name} are {listed(classes, len(classes))}. If one of them "
                "means 'no answer', name it in --undeclared to protect those people."
            )
        if hidden.bins:
            yield (
                f"The release hides which of {hidden.bins} bins a person's {hidden.name} is in, "
                "but not where it lies within that bin."
            )
    if recipient.may_learn_more:
        yield "The attacks tried one true value at a time. Several can reveal more."
    if recipient.identified:
        yield "A second release of these people is not covered, unless it uses the same --ledger."
    yield (
        f"The file is still personal data. It hides only {in_a_sentence(budgets)}, and each row "
        "resembles the person that it stands for."
    )
    yield from STANDING_LIMITS


def pool_warnings(scope: Scope, is_sample: bool) -> Iterator[str]:
    if scope.merged:
        yield (
            f"A value that fewer than {MIN_PEOPLE} {'sampled ' * is_sample}people share could "
            "identify them. So the release has invented or common values instead, in "
            f"{listed(scope.merged, _NAMED_COLUMNS)}."
        )
    for columns in scope.broken:
        yield (
            f"In your table {listed(columns)} go together, but many released rows break that, "
            "because the rows for rare known values are drawn without those people. If the "
            "recipient has these columns too, name them all in --known."
        )
    where = " of the sample" * is_sample
    for rule in (rule for rule in scope.rules if rule.declared and rule.broken_rows):
        yield (
            f"The rule {rule.text} is broken in {counted(rule.broken_rows, 'released row')}"
            f"{where}, because it conflicts there with another rule, a known column or a "
            "computed total."
        )
    found = [rule for rule in scope.rules if not rule.declared]
    worst = max(found, key=lambda rule: rule.broken_rows, default=None)
    if worst and worst.broken_rows > max(MIN_PEOPLE, _MANY_BREACHES * scope.people):
        yield (
            f"Your rows obey {worst.text}, but {worst.broken_rows:,} released rows{where} do not. "
            "Warn the recipient, or leave one of those columns out with --drop."
        )
    if scope.derived:
        yield (
            f"{listed(scope.derived)} seems derived from other columns, but no rule for it was "
            "found, so the release keeps that only roughly. If there is a formula, declare it "
            "with --rule."
        )
    if scope.copies:
        yield (
            f"{listed(scope.copies)} almost determines what you hide, so its released values "
            "say little about the real person. Consider leaving it out with --drop."
        )
    if scope.thin_rows:
        one, several = ("row", "rows") if scope.group and not scope.new_row_counts else _PEOPLE
        yield (
            f"Results will be less accurate for {counted(scope.thin_rows, one, several)}. They "
            f"were matched in groups of fewer than {POORLY_MATCHED}, because their hidden class or "
            "their known values are rare. They are protected like the rest."
        )


def batch_warnings(batch: Batch) -> Iterator[str]:
    if batch.is_first:
        yield "This run starts a new ledger, so everyone gets new rows and tickets."
    if batch.changed and not batch.refreshed:
        yield (
            f"The values of {counted(batch.changed, 'person', 'people')} changed, but their old "
            "rows were sent again. --refresh sends new ones, which the proof does not cover."
        )


def drift_warnings(batch: Batch) -> Iterator[str]:
    if batch.drifted:
        yield (
            f"These rows have drifted from the ledger's first table, most in "
            f"{listed(batch.drifted)}. Their released rows are like the first table's, so the "
            "recipient will not see that. For new people, start a new ledger."
        )


def block_warnings(lost_values: Sequence[LostValues]) -> list[str]:
    return [
        f"At least {lost.people:,} people have values of '{lost.column}' that the generator's "
        "sample holds too seldom, so no released row has them. A larger --block-size gives a "
        "larger sample."
        for lost in lost_values
    ]
