"""What every command does after its work. A summary prints the dictionary that --json does."""

from pathlib import Path
from typing import Any

import typer

from attrveil.cli.console import BUDGET_NOT_SHOWN, note, print_json, say, warn
from attrveil.cli.summaries import release, results
from attrveil.report.decision import Json

_SUMMARIES = results.SUMMARIES | {"release": release.summarise}


def summarise(result: Json) -> None:
    _SUMMARIES[result["command"]](result)


def finish(result: dict[str, Any], as_json: bool, *written: Path | None) -> None:
    if as_json:
        print_json(result)
    else:
        summarise(result)
    for warning in result.get("warnings", ()):
        warn(warning)
    if any(written):
        (note if as_json else say)(f"Wrote {', '.join(str(each) for each in written if each)}")
    if result.get("verdict") in ("exceeded", "inconclusive"):
        raise typer.Exit(BUDGET_NOT_SHOWN)
