"""attrveil audit"""

from pathlib import Path
from typing import Annotated, Any

import typer

import attrveil
from attrveil.cli import options as opt
from attrveil.cli.console import running
from attrveil.cli.finish import finish
from attrveil.cli.options import INPUTS, JUDGING, LEARNING
from attrveil.core.atomic import check_file_targets


@opt.with_flags(INPUTS, LEARNING, JUDGING)
def audit(
    data: opt.Data,
    keep: opt.Keep = None,
    hide: opt.Hide = None,
    released: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Any tool's output: an array or a table.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A saved model; its budget is the default.")
    ] = None,
    carry: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns of DATA that go out beside the release."),
    ] = None,
    max_advantage: opt.MaxAdvantage = None,
    report: opt.Report = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Measure what fresh attackers infer from a release, a saved model, or the inputs."""
    with running(as_json):
        read = {"data": data, "released": released, "model": model, **flags}
        check_file_targets([report], overwrite, read)
        result = attrveil.audit(
            data,
            keep=keep,
            hide=hide,
            released=released,
            model=model,
            carry=opt.names(carry),
            max_advantage=opt.budget(max_advantage),
            **opt.python_options(flags),
        )
        if report:
            result.save_report(report, overwrite=overwrite)
    finish(result.to_dict(), as_json, report)
