"""Which columns a release holds, in words."""

from collections.abc import Iterable, Iterator

from attrveil.report.decision import Json, listed
from attrveil.report.release_utility import known_values

_NAMED = 20  # columns in one sentence


def contents(result: Json) -> tuple[str, ...]:
    sentences = [*(_of_database(result) if result["tables"] else _of_table(result))]
    if result["certificate"] and result["table"] and result["decision"]["send"]:
        hidden = listed(result["budgets"], "or")
        sentences.append(
            f"Whatever the true values reveal about {hidden}, the recipient learns. The synthetic "
            "values add nothing to that, even where they seem to."
            if result["scope"]["known"]
            else f"A synthetic row may look typical of one value of {hidden}, but it says nothing "
            "about the real person's value."
        )
    return tuple(sentences)


def _of_table(result: Json) -> Iterator[str]:
    roles = {column["name"]: column["role"] for column in result["run"]["columns"]}
    scope, released = result["scope"], result["released_columns"]
    exact = {*scope["known"]} - {*scope["binned_known"]}
    true = [name for name in released if roles.get(name) == "carried" or name in exact]
    ids = {scope["group"], result["run"]["arguments"].get("key_column")}.difference(true)
    kinds = {
        "Synthetic values, which often equal the person's real ones": [
            name for name in released if name not in (*true, *ids, *scope["binned_known"])
        ],
        "True values": true,
        "True bins, with a synthetic value inside each": [*scope["binned_known"]],
        "Random ids": [name for name in released if name in ids],
    }
    held = [f"{kind}: {_some(names)}." for kind, names in kinds.items() if names]
    yield " ".join(held) or "Synthetic vectors, and no other column."
    absent = [] if result["vectors"] else [name for name in roles if name not in released]
    yield f"Left out: {_some([*result['budgets'], *absent])}."


def _of_database(result: Json) -> Iterator[str]:
    known = known_values(result["scope"])
    true = f" True values: {_some(known)}." if known else ""
    dropped = result["run"]["arguments"].get("drop") or []
    absent = [*result["budgets"], *([dropped] if isinstance(dropped, str) else dropped)]
    yield f"Left out: {_some(absent)}. People and their rows have new ids.{true}"
    for table in result["tables"]:
        names = [name for name in table["column_names"] if name not in table["withheld"]]
        kind = "is copied unchanged" if table["role"] == "public" else "is synthetic"
        sentence = f"The table {table['name']} {kind}, with {_some(names)}."
        if table["withheld"]:
            sentence += f" It has only placeholders for {_some(table['withheld'])}."
        yield sentence


def _some(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _NAMED + 1:
        names[_NAMED:] = [f"{len(names) - _NAMED} other columns"]
    return listed(names)
