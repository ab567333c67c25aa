"""The claims of an exact release: the proof, and the attacks that go beyond sampling error."""

from collections.abc import Mapping
from dataclasses import dataclass

from attrveil.auditing.certificate import Certificate
from attrveil.auditing.findings import HiddenFinding
from attrveil.auditing.verdict import Claim
from attrveil.core.records import Estimate
from attrveil.exact.linkage import LinkageAttack
from attrveil.exact.row_attacks import MatchedRowAttack

FALSE_ALARMS = 0.01  # the chance that luck alone overrules a proof, over all attacks together
_SUSPICION = 0.1
_BEYOND_CHANCE = f"Luck gives as much in under 1 release of {1 / FALSE_ALARMS:.0f}."
_TOO_ALIKE = "The pool is too like the true rows."

ASSUMPTIONS = (
    "The recipient is shown one released row of a person, and knows no true value of theirs "
    "beyond the columns declared as known.",
    "The advantage is an expectation over the secret permutation. On the one file released, "
    "luck remains.",
    "These rows are released once, and the keys stay private.",
)


@dataclass(frozen=True)
class Terms:
    """What the proof does not cover in this release."""

    beside: tuple[str, ...] = ()  # what goes out beside the synthetic rows, in words
    doubts: tuple[str, ...] = ()  # why attacks on that may miss a leak
    linkable: bool = False  # whether the recipient can tell which rows are one person's

    @property
    def proved(self) -> bool:
        return not self.beside


def pool_is_suspect(attack: LinkageAttack, budgets: Mapping[str, float]) -> bool:
    """On weaker evidence than overrules a proof, since a more thorough pool costs little."""
    return any(
        each.gain.value > budgets[each.hidden] and each.p_value * len(attack.searches) <= _SUSPICION
        for each in attack.searches
    )


def release_claims(
    found: HiddenFinding,
    attack: MatchedRowAttack,
    linkage: LinkageAttack,
    terms: Terms,
    budget: float,
    n_rows: int,
    n_hidden: int,
) -> list[Claim]:
    """What is held to the budget for one hidden attribute, of `n_hidden`."""

    def is_shown(gain: Estimate, p_value: float, among: int) -> bool:
        # Half for each kind, or a wide table's many searches would blunt the permutation test.
        return gain.value > budget and p_value <= FALSE_ALARMS / 2 / among

    if not terms.proved:
        doubts = (*terms.doubts, *found.doubts)
        subject = f"the released rows with {' and '.join(terms.beside)}"
        claims = [Claim(subject, attack.gain, None, doubts)]
        if terms.linkable and found.pooled_advantage:
            claims.append(Claim("all the rows of a person", found.pooled_advantage, None))
    elif is_shown(attack.gain, attack.p_value, n_hidden):
        claims = [Claim("the released rows", attack.gain, None, (_BEYOND_CHANCE,))]
    else:
        proof = Certificate(0.0, 1.0, n_rows, n_rows, None, ASSUMPTIONS)
        claims = [Claim("the released rows", Estimate(0.0, 0.0, 0.0), proof)]
    searches = [
        Claim(f"finding a person in the file by {each.knows}", each.gain, None, (_TOO_ALIKE,))
        for each in linkage.searches
        if each.hidden == found.name and is_shown(each.gain, each.p_value, len(linkage.searches))
    ]
    return claims + searches[:1]
