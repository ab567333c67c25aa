"""What a released database keeps, by measures computed apart from the product's own.

Each is taken on one row of summaries for each person: their own columns, and for each further table
the count, each number's mean, least and greatest, each word's count, and the mean amount for each
word. No default was chosen on the bank. Every release draws a new key, so figures move
from run to run.
"""

import resource
import time
from functools import partial

import numpy as np
import pandas as pd
from databases import EXAMPLES, icu, samples
from journal import run_cases, starting
from release_utility import cross_validated_auc, gain, real_or_fake, stacked
from scipy.stats import ks_2samp

import attrveil

PEOPLE, SEEDS = 4_000, range(3)
MOST_WORDS, LEAST_FILLED = 30, 30


def frames(tables):
    return {name: own["data"] for name, own in tables.items()}


def comparable(cells):
    """Dates as days, and any type of number as a float."""
    cells = pd.Series(cells.tolist(), cells.index).replace({pd.NA: None})
    if pd.api.types.infer_dtype(cells) in ("date", "datetime", "datetime64"):
        return (pd.to_datetime(cells) - pd.Timestamp(0)).dt.days.astype(float)
    is_number = pd.api.types.infer_dtype(cells) in ("integer", "floating", "mixed-integer-float")
    # The bank writes some blanks as a space, which a release writes as a blank.
    return cells.astype(float) if is_number else cells.fillna("").astype(str).str.strip()


def summaries(example, declared, tables):
    """`declared` has real rows, which say what the keys and the common words are."""

    def values(name, rows):
        own = declared[name]
        apart = {example.person, *([own["key"]] if isinstance(own.get("key"), str) else ())}
        return (
            rows.drop(columns=list(apart)).apply(comparable).set_axis(rows[example.person].tolist())
        )

    people = values(example.people, tables[example.people])
    parts = [people]
    for name in (name for name in declared if name not in (example.people, *example.public)):
        real, rows = values(name, declared[name]["data"]), values(name, tables[name])
        numbers = list(real.select_dtypes(float))
        own = {"count": rows.groupby(level=0).size().reindex(people.index).fillna(0)}
        for number in numbers:
            own |= {
                f"{how} {number}": rows[number].groupby(level=0).agg(how)
                for how in ("mean", "min", "max")
            }
        for column in real.columns.difference(numbers):
            for word in real[column].value_counts().index[:MOST_WORDS]:
                theirs = rows[rows[column] == word].groupby(level=0)
                own[f"{column} {word}"] = theirs.size().reindex(people.index).fillna(0)
                own |= {f"{n} of {column} {word}": theirs[n].mean() for n in numbers[-1:]}
        parts.append(pd.DataFrame(own).reindex(people.index).add_prefix(f"{name}: "))
    return pd.concat(parts, axis=1)


def released(example, tables):
    roles = {
        "people": example.people,
        "public": example.public,
        "hide": example.hide,
        "keep": example.keep,
    }
    return attrveil.release(tables=tables, **roles, ignore_verdict=True)


def in_own_order(example, tables, result):
    rows = summaries(example, tables, result.released)
    return rows.loc[result.keys[f"released_{example.person}"].tolist()].reset_index(drop=True)


def binnable(rows):
    """Trees cannot bin a column that is blank throughout a fold."""
    return rows.fillna({name: -1 for name in rows if rows[name].count() < LEAST_FILLED / 3})


def likeness(example, real, unseen, fake):
    """The label is left out of real or fake, since a third of the released ones are blank."""
    fake = binnable(fake[list(real)])
    truth, counts = unseen[example.keep], [name for name in real if name.endswith(": count")]
    labelled, inputs = fake[example.keep].notna(), real.columns.drop(example.keep)
    return {
        "trained on": gain(fake[labelled], unseen, truth) / gain(real[labelled], unseen, truth),
        "real or fake": real_or_fake(fake[inputs], unseen[inputs]),
        "counts alike": np.mean([1 - ks_2samp(real[n], fake[n]).statistic for n in counts]),
    }


def real_summaries(example, given, others):
    real, unseen = (
        summaries(example, given, frames(own)).reset_index(drop=True) for own in (given, others)
    )
    used = [name for name in real if name != example.hide and real[name].count() >= LEAST_FILLED]
    return real[used], unseen[used], real[example.hide]


def measure(name, seed):
    """A third of the people go in with a blank label, and are scored by the recipient."""
    example = EXAMPLES[name]
    given, others = samples(example, example.read(), PEOPLE, seed)
    real, unseen, secret = real_summaries(example, given, others)
    people, blank = given[example.people], np.arange(len(real)) % 3 == 0
    labels = people["data"][example.keep].astype("Int64").mask(blank)
    start = time.process_time()
    result = released(
        example,
        given
        | {example.people: people | {"data": people["data"].assign(**{example.keep: labels})}},
    )
    seconds, own, truth = (
        time.process_time() - start,
        binnable(in_own_order(example, given, result)[list(real)]),
        real[example.keep][blank],
    )
    return {
        "people": len(real),
        "yes": float(result.holds),
        "reasons": [reason.text for reason in result.decision.reasons],
        "joined back": gain(own[~blank], own[blank], truth)
        / gain(real[~blank], real[blank], truth),
        **likeness(example, real, unseen, own),
        "its own real or fake": result.trial.real_or_fake.value,
        "attacker's AUC": cross_validated_auc(stacked(own), secret == secret[0]),
        "on the real rows": cross_validated_auc(stacked(real), secret == secret[0]),
        "processor seconds": seconds,
    }


def whole_icu():
    tables, start = icu(parameters=None), time.process_time()
    result = released(EXAMPLES["icu"], tables)
    return {
        "people": len(tables["patients"]["data"]),
        "readings": len(tables["measurements"]["data"]),
        "answer": "yes" if result.holds else "no",
        "reasons": [reason.text for reason in result.decision.reasons],
        "processor seconds": round(time.process_time() - start),
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def tables(done):
    means = {name: pd.DataFrame(starting(done, f"{name}: ").values()) for name in EXAMPLES}
    unshown = ["reasons", "seconds"]
    return {
        "databases": [
            {"database": name, **own.drop(columns=unshown).mean(), "people": int(own.people[0])}
            for name, own in means.items()
        ],
        "large-database": [{k: v for k, v in done["all of the ICU"].items() if k not in unshown}],
    }


if __name__ == "__main__":
    cases = {
        f"{name}: sample {seed}": partial(measure, name, seed)
        for seed in SEEDS
        for name in EXAMPLES
    }
    run_cases(__doc__, cases | {"all of the ICU": whole_icu}, tables)
