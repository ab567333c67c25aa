"""The words for the ways forward from a refused release."""

from attrveil.report.decision import Json, listed

_SAME = "That would not change how the rows are made."
# For each kind: the case in which it is right, and what it would put in the file.
WAYS = {
    "hide": (
        "If the recipient might learn {subject}, add that to what you hide.",
        "Those values would be left out of the file.",
    ),
    "known": (
        "If the recipient already has {subject}, declare that as known.",
        "Everyone's true values would then be in the file, and anyone who sees it would learn "
        "what those reveal about the secret.",
    ),
    "knows_nothing_else": (
        "If the recipient cannot learn {subject}, nor any other true value, state that.",
        f"{_SAME} Their safety would rest on your statement, which the report records.",
    ),
    "anonymous": (
        "If the recipient cannot tell whose row is whose, leave out --identified.",
        _SAME,
    ),
    "unsent": (
        "If the earlier release was never sent, delete it and state that.",
        f"{_SAME} The report would record your statement.",
    ),
    "other_people": (
        "If the identical rows belong to other people, state that. If not, restore their old ids.",
        "The file would have a new row for each of them.",
    ),
    "by_keys": (
        "If you can join the results back yourself, use the keys.",
        "The file would be shuffled, and hold no carried column.",
    ),
    "no_refresh": (
        "If old rows will do, leave out --refresh.",
        "People who changed would keep the rows that were sent before.",
    ),
    "generated_pool": (
        "If you need not use your own pool, let attrveil draw one.",
        "The file would hold rows from attrveil's generator.",
    ),
    "new_row_counts": (
        "If results for each person will do, generate how many rows each has.",
        "The file would show nobody's number of rows, and the keys would join people, not rows.",
    ),
    "rows_apart": (
        "If the recipient need not know which rows go together, release the rows apart.",
        "The file would not hold {subject}, so it would show nobody's number of rows.",
    ),
    "drop": (
        "If the recipient can do without {subject}, which reveals most, drop it.",
        "The file would not hold {subject}.",
    ),
    "drop_unfaithful": (
        "If the recipient can do without {subject}, use --drop.",
        "Everything else would still be sent.",
    ),
    "approximate": (
        "If rough values of {subject} will do, warn the recipient, and use --approximate.",
        f"{_SAME} The report would record that you warned them.",
    ),
    "nothing_known": (
        "If the recipient does not have {subject}, do not declare it as known.",
        "The file would hold no true values.",
    ),
    "larger_budget": (
        "If you can accept an advantage of {subject}, raise the budget.",
        f"{_SAME} It would reveal as much as is said above.",
    ),
}


def way_in_words(way: Json) -> str:
    kept = [
        f"{min(max(share, 0), 1):.0%} of the power to predict {name}"
        for name, share in way["joined_back"].items()
        if share is not None
    ]
    sentences = [way["when"], way["in_file"]]
    if kept:
        sentences.append(f"The release would keep roughly {listed(kept)}.")
    elif (unchanged := way["unchanged_cells"]) is not None:
        sentences.append(f"Of the released values, {unchanged:.0%} would equal the real ones.")
    if columns := way["still_undone_by"]:
        sentences.append(
            f"The answer would still be no, because of {listed(columns)}. Do the same for those "
            "columns, or add --knows-nothing-else if the recipient cannot learn them."
        )
    return " ".join(sentences)
