"""Writes the tables of results.json into the manual.

A page asks for one with a line `<!-- figures: NAME -->`, or `<!-- figures: NAME, digits 3 -->`.
The table that follows it, after a blank line, is replaced.
"""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results.json"
PAGES = sorted((ROOT / "docs").glob("*.md"))
SLOT = re.compile(r"^(<!-- figures: ([\w-]+)(?:, digits (\d))? -->\n)(?:\n(?:\|.*\n)+)?", re.M)


def cell(figure, digits):
    if isinstance(figure, dict):
        value, low, high = (cell(figure[each], digits) for each in ("value", "low", "high"))
        return f"{value} ({low} to {high})"
    if isinstance(figure, float):
        places = digits if abs(figure) < 10 else 0
        return f"{round(figure, places) + 0.0:,.{places}f}"  # adding 0 turns -0 into 0
    if isinstance(figure, int):
        return f"{figure:,}"
    return figure or ""


def markdown(rows, digits=2):
    header = list(dict.fromkeys(name for row in rows for name in row))
    body = ([cell(row.get(name), digits) for name in header] for row in rows)
    return "".join(f"|{'|'.join(line)}|\n" for line in (header, ["---"] * len(header), *body))


def stored_tables():
    benchmarks = json.loads(RESULTS.read_text(encoding="utf-8"))["benchmarks"]
    return {name: rows for each in benchmarks.values() for name, rows in each["tables"].items()}


def filled(text, tables):
    return SLOT.sub(lambda m: f"{m[1]}\n{markdown(tables[m[2]], int(m[3] or 2))}", text)
