"""The form of a decision, and of the figures in it. The page and the terminal both open with one.

`report.verdict` writes its sentences.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]

WORST_FIRST = ("exceeded", "inconclusive", "met", "certified", None)

Tone = Literal["certified", "met", "inconclusive", "exceeded", "unjudged"]
Side = Literal["recipient", "attacker"]

SECTIONS = {
    "assumptions": "What the answer assumes",
    "contents": "What the release holds",
    "budget": "Your privacy budget",
    "attacker": "What an attacker gets",
    "recipient": "What the recipient gets",
    "not_covered": "What is not covered",
    "next_steps": "What to do next",
}
SCALE = "where 0 is guessing and 1 is always right"  # of an advantage
GAUGES_IN_VIEW = 2  # on each side
MOST_WORDS = 400
_GAUGE_LABELS = "0.0% without protection budget"
_LEAST_WORDS = 120  # for the sentences, however many measures and long names there are
_FRAME_WORDS = 105  # the headings, the stamp and the titles of what is folded


class Detail(str):
    """A sentence that the page shows and the terminal leaves out. No decision may rest on one."""


def details(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(Detail, sentences))


def figure(value: Json | float | None) -> str:
    """A number, or an estimate with its interval."""
    if value is None:
        return "-"
    if not isinstance(value, dict):
        return f"{value:.3f}"
    return f"{figure(value['value'])} ({figure(value['low'])} to {figure(value['high'])})"


def with_interval(estimate: Json) -> str:
    low, high = (f"{estimate[end]:z.3f}" for end in ("low", "high"))
    return f"{estimate['value']:z.3f} (95% interval {low} to {high})"


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def bound(value: float) -> str:
    """A bound is never rounded down."""
    return figure(math.ceil(round(value * 1000, 9)) / 1000)


def quantity(value: float) -> str:
    """In the user's own units, whatever their size."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def quoted(names: Iterable[str], conjunction: str = "and") -> str:
    """For columns whose names could be read as part of the sentence."""
    return listed((f"'{name}'" for name in names), conjunction)


def as_accuracy(name: str, budget: float, chance: float) -> Detail:
    """A budget in terms that need no definition."""
    return Detail(
        f"From the released values alone, an attacker may then guess {name} correctly "
        f"{chance + budget * (1 - chance):.1%} of the time, averaged over its classes. A blind "
        f"guess gets {chance:.1%}."
    )


def asked_for(result: Json, flag: str) -> bool:
    return bool(result["run"]["arguments"].get(flag))


def hidden_worst_first(result: Json) -> list[Json]:
    """The largest advantage may be within its budget while a smaller one is over a tighter one."""
    return sorted(
        result[result["view"]]["hidden"],
        key=lambda hidden: (
            WORST_FIRST.index(hidden["verdict"]),
            (hidden["budget"] or 0) - hidden["advantage"]["value"],
        ),
    )


@dataclass(frozen=True)
class Gauge:
    """A headline figure. Its lengths run from 0 to 1, which `ends` names."""

    side: Side
    label: str
    figure: str
    length: float
    unprotected_figure: str | None = None
    unprotected_length: float | None = None
    budget: float | None = None
    reach: float | None = None  # how long it might truly be
    ends: tuple[str, str] = ("guessing", "always right")


@dataclass(frozen=True)
class Measure:
    """A figure that is always in view, with what it means."""

    side: Side
    label: str
    figure: str
    meaning: str


@dataclass(frozen=True)
class Step:
    """A way forward, with the command that takes it."""

    text: str
    command: str


@dataclass(frozen=True)
class FirstScreen:
    """Sentences stand most important first. A command or a flag may stand in `backticks`."""

    tone: Tone
    headline: str
    reasons: tuple[str, ...] = ()
    budget: tuple[str, ...] = ()
    recipient: tuple[str, ...] = ()
    attacker: tuple[str, ...] = ()
    not_covered: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    gauges: tuple[Gauge, ...] = ()
    assumptions: tuple[str, ...] = ()  # what the recipient is taken to know
    contents: tuple[str, ...] = ()  # which columns go out; for the page only
    measures: tuple[Measure, ...] = ()
    measures_in_words: tuple[str, ...] = ()  # for the terminal, which has no room for tiles
    steps: tuple[Step, ...] = ()  # they follow the next steps
    most_words: int = MOST_WORDS
    question: str = "May this be released?"

    @property
    def is_no(self) -> bool:
        return self.tone in ("exceeded", "inconclusive")

    def measures_of(self, side: str) -> list[Measure]:
        return [measure for measure in self.measures if measure.side == side]

    def gauges_of(self, side: str) -> list[Gauge]:
        return [gauge for gauge in self.gauges if gauge.side == side][:GAUGES_IN_VIEW]


def accuracy_gauge(side: Side, finding: Json, accuracy: Json) -> Gauge:
    chance, before = finding["chance"], finding["baseline_accuracy"]
    return Gauge(
        side,
        f"accuracy on {finding['name']}",
        f"{accuracy['value']:.1%}",
        (accuracy["value"] - chance) / (1 - chance),
        before and f"{before['value']:.1%}",
        before and (before["value"] - chance) / (1 - chance),
        finding.get("budget"),
        (accuracy["high"] - chance) / (1 - chance) if side == "attacker" else None,
    )


def stamp(result: Json) -> dict[str, str]:
    """What ties a report to one run and its files."""
    run = result["run"]
    digests = {name.capitalize(): digest for name, digest in run["digests"].items()}
    return {"Date": run["date"], "Version": run["versions"]["attrveil"], **digests}


def first_screen(decision: FirstScreen, result: Json) -> dict[str, tuple[list[str], list[str]]]:
    """Each section's sentences as those in view and those folded, within `most_words` in all."""
    sections = {"reasons": decision.reasons, **{name: getattr(decision, name) for name in SECTIONS}}
    said = " ".join(sentence for section in sections.values() for sentence in section)
    sections["warnings"] = tuple(warning for warning in result["warnings"] if warning not in said)
    arguments = result["run"]["arguments"]
    gauges = decision.gauges_of("recipient") + decision.gauges_of("attacker")
    fixed = [decision.headline, *arguments.get("keep", ()), *arguments.get("hide", ())]
    fixed += [" ".join([gauge.label, gauge.figure, *gauge.ends, _GAUGE_LABELS]) for gauge in gauges]
    fixed += sections.pop("assumptions")  # the answer means nothing without them
    fixed += [
        f"{measure.label} {measure.figure} {measure.meaning}" for measure in decision.measures
    ]
    words_left = decision.most_words - _FRAME_WORDS - sum(map(_words, fixed))
    counts = _counts_in_view(sections, max(words_left, _LEAST_WORDS))
    return {"assumptions": (list(decision.assumptions), [])} | {
        name: (list(section[: counts[name]]), list(section[counts[name] :]))
        for name, section in sections.items()
    }


def _counts_in_view(sections: Mapping[str, Sequence[str]], words_left: int) -> dict[str, int]:
    """Each section gets a sentence, and the reasons and the attacks all. Then all take turns."""
    counts = dict.fromkeys(sections, 0)
    turns = [*sections, *(name for name in ("reasons", "attacker") for _ in sections[name])]
    turns += [name for name in ("warnings", *SECTIONS) if name in sections] * max(
        map(len, sections.values())
    )
    for name in turns:
        following = sections[name][counts[name] :]
        if following and _words(following[0]) <= words_left:
            words_left -= _words(following[0])
            counts[name] += 1
    return counts


def _words(text: str) -> int:
    return len(text.split())
