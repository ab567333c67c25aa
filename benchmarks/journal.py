"""Runs a benchmark's cases one by one, and can resume them."""

import argparse
import json
import time
from pathlib import Path

from attrveil.core.records import jsonable


def run_cases(description, cases, summarise=lambda done: {}):
    """`cases` maps a name to a function that returns a dictionary of figures."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--journal", type=Path, help="keep finished cases here, and resume from it")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    journal, done = arguments.journal, {}
    if journal and journal.exists():
        done = dict(map(json.loads, journal.read_text().splitlines()))
    for name, case in cases.items():
        if arguments.only in name and name not in done:
            start = time.perf_counter()
            done[name] = {**jsonable(case()), "seconds": round(time.perf_counter() - start, 1)}
            if journal:
                with journal.open("a") as file:
                    print(json.dumps([name, done[name]]), file=file)
    figures = {"cases": done, **({} if arguments.only else summarise(done))}
    print(json.dumps(jsonable(figures), indent=None if arguments.json else 1))
    return figures


def headline(result):
    """The figures of a fit or an audit, in the view that it was judged in."""
    view = result.judged
    kept, hidden = view.kept[0], view.hidden[0]
    return {
        "verdict": result.verdict,
        "utility": view.utility,
        "target_accuracy": view.target_accuracy,
        "target_baseline": kept.baseline_accuracy,
        "advantage": view.advantage,
        "leakage": view.leakage,
        "attacker": hidden.attacker,
        "attacker_accuracy": view.attacker_accuracy,
        "attacker_baseline": hidden.baseline_accuracy,
        "pooled_advantage": hidden.pooled_advantage,
        "certified_advantage": result.certificate and result.certificate.advantage,
    }
