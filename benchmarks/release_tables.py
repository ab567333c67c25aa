"""Made-up tables of the ordinary kinds that could give people away.

A maker takes a generator and a number of people. All its draws come from one population, so a
second call gives other people like the first. Every table has `person`, `secret` and `outcome`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


def words(prefix, codes):
    return [f"{prefix}{code}" for code in codes]


def long_tail(rng, n, levels, power=1.0):
    weights = np.arange(1, levels + 1) ** -power
    return rng.choice(levels, n, p=weights / weights.sum())


def mostly(rng, codes, levels, share):
    """Each code with probability `share`, and otherwise any of the levels."""
    return np.where(rng.random(len(codes)) < share, codes, rng.integers(0, levels, len(codes)))


def moments(rng, n, start, span, unit):
    return pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, span, n), unit=unit)


def staff(rng, n, shares=(0.5, 0.5)):
    """The common part: `team` reveals the secret, and `age` and `outcome` hint at it."""
    classes = len(shares)
    secret = rng.choice(classes, n, p=shares)
    team = 2 * mostly(rng, secret, classes, 0.75) + rng.integers(0, 2, n)
    age = np.clip(rng.normal(41 + 3 * secret, 11), 18, 75).astype(int)
    hours = rng.choice([20, 30, 35, 40, 45], n, p=[0.1, 0.1, 0.2, 0.5, 0.1])
    merit = (age - 42) / 12 + (hours - 37) / 8 + 0.4 * secret + rng.logistic(size=n)
    return pd.DataFrame(
        {
            "person": words("P", 10**9 + rng.choice(10**9, n, replace=False)),
            "secret": words("class ", secret),
            "age": age,
            "region": rng.choice(["north", "south", "east", "west", "centre"], n),
            "hours": hours,
            "team": words("team ", team),
            "outcome": np.where(merit > 0.5, "yes", "no"),
        }
    )


def codes_of(table):
    return table.secret.str[-1].astype(int).to_numpy()


def salaries(rng, n, shares=(0.5, 0.5)):
    table = staff(rng, n, shares)
    pay = 900 * table.hours * np.exp(table.age / 100 + rng.normal(0, 0.3, n))
    return table.assign(salary=pay.round(2), bonus=rng.gamma(2, 900, n).astype(int))


def dates(rng, n):
    table = staff(rng, n)
    days = table.age.to_numpy() * 365 + rng.integers(0, 365, n)
    born = pd.Timestamp("2024-01-01") - pd.to_timedelta(days, unit="D")
    joined = moments(rng, n, "2019-01-01", 4 * 365 * 86_400, "s")
    seen = joined + pd.to_timedelta(rng.integers(60, 300 * 86_400, n), unit="s")
    return table.drop(columns="age").assign(
        born=born.strftime("%Y-%m-%d"), joined=joined, last_seen=seen
    )


def ids_and_notes(rng, n):
    table = staff(rng, n)
    titles = np.where(codes_of(table) == 1, "Mrs", "Mr")
    notes = [f"{t} {p[-5:]} asked for leave" for t, p in zip(titles, table.person, strict=True)]
    stock = rng.choice(["none", "call back", "paid"], n)
    table = table.assign(
        phone=words("555-", rng.integers(10**6, 10**7, n)),
        record=rng.integers(10**7, 10**8, n),
        note=np.where(rng.random(n) < 0.3, notes, stock),
    )
    return pd.concat([table, table.iloc[:3]], ignore_index=True)  # entered twice


def orders(rng, n):
    """About 2,400 rows, so fewer people have more orders each."""
    table = staff(rng, n).assign(credit=rng.gamma(4, 1_500, n).astype(int))
    table = table.loc[table.index.repeat(1 + rng.poisson(max(2_400 / n - 1, 0), n))]
    amount = (table.credit / 100 * rng.lognormal(0, 0.5, len(table))).round(2)
    outcome = np.where(np.log(amount / 55) + rng.logistic(0, 0.5, len(table)) > 0, "yes", "no")
    table = table.assign(amount=amount, outcome=outcome)
    return table.iloc[rng.permutation(len(table))].reset_index(drop=True)


def countries(rng, n):
    return salaries(rng, n).assign(country=words("country ", long_tail(rng, n, 400, 1.2)))


def blank_labels(rng, n):
    table = salaries(rng, n)
    return table.assign(
        outcome=table.outcome.mask(rng.random(n) < 0.35),
        bonus=table.bonus.mask(rng.random(n) < 0.2),
    )


def titles_and_postcodes(rng, n):
    table = staff(rng, n)
    title = 2 * long_tail(rng, n, 60) + mostly(rng, codes_of(table), 2, 0.5)
    postcode = long_tail(rng, n, 150, 0.5)
    return table.assign(
        title=words("title ", title),
        postcode=words("PC", postcode),
        region=words("region ", postcode % 6),
    )


def invoices(rng, n):
    table = staff(rng, n)
    price, quantity = rng.lognormal(3, 0.7, n).round(2), 1 + rng.poisson(3, n)
    net = (price * quantity).round(2)
    tax = (0.2 * net).round(2)
    cost = (net * rng.normal(0.7 + 0.04 * codes_of(table), 0.02)).round(2)
    return table.assign(
        price=price, quantity=quantity, net=net, tax=tax, gross=(net + tax).round(2), cost=cost
    )


def interaction(rng, n):
    table = salaries(rng, n).drop(columns="team")
    night = rng.integers(0, 2, n)
    side = 2 * (mostly(rng, codes_of(table), 2, 0.85) ^ night) - 1
    balance = (side * rng.gamma(3, 200, n)).round(2)
    return table.assign(shift=np.where(night, "night", "day"), balance=balance)


def wide(rng, n):
    table = staff(rng, n)
    traits = rng.normal(size=(4, n))
    traits[0] += 1.5 * codes_of(table)
    scores = {f"score_{j}": (50 + 10 * rng.normal(traits[j % 4], 0.7)).round(1) for j in range(16)}
    answers = {
        f"answer_{j}": words("option ", np.digitize(rng.normal(traits[1 + j % 3]), [-1, 0, 1]))
        for j in range(8)
    }
    return table.assign(**scores, **answers)


@dataclass(frozen=True)
class Kind:
    make: Callable
    sizes: tuple = (600, 1_000, 1_500, 2_000)  # in people
    options: dict = field(default_factory=dict)  # for `attrveil.release`
    revealing: tuple = ("team",)
    has_id: bool = False  # whether the owner's table has the `person` column

    @property
    def known(self):
        """The columns that the recipient is declared to know."""
        kept = ["outcome"] if self.options.get("view") == "beyond-target" else []
        return [*self.options.get("known", []), *kept]


REPEATED = (250, 400, 600)
KINDS = {
    "exact salaries": Kind(salaries, (600, 1_000, 2_000, 3_000)),
    "dates and times": Kind(dates),
    "ids and notes": Kind(ids_and_notes, revealing=("team", "note"), has_id=True),
    "repeats, grouped": Kind(orders, REPEATED, {"group": "person"}, has_id=True),
    "repeats, id only": Kind(orders, REPEATED, has_id=True),
    "repeats, no id": Kind(orders, REPEATED),
    "repeats, known": Kind(orders, REPEATED, {"group": "person", "known": ["age"]}, has_id=True),
    "fine known": Kind(salaries, options={"known": ["age", "region", "hours"]}),
    "rare known": Kind(countries, options={"known": ["country"]}),
    "blank labels": Kind(blank_labels),
    "titles and postcodes": Kind(titles_and_postcodes, revealing=("team", "title")),
    "formulas": Kind(invoices, revealing=("team", "cost")),
    "interaction": Kind(interaction, revealing=("shift",)),
    "rare secret": Kind(lambda rng, n: salaries(rng, n, (0.92, 0.08)), (2_000, 3_000)),
    "three classes": Kind(lambda rng, n: salaries(rng, n, (0.5, 0.3, 0.2))),
    "wide": Kind(wide, (600, 1_000), revealing=("team", *words("score_", range(0, 16, 4)))),
    "beyond target": Kind(salaries, options={"view": "beyond-target"}),
}
