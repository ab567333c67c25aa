"""attrveil diagnose"""

from typing import Annotated, Any

import typer

import attrveil
from attrveil.cli import options as opt
from attrveil.cli.console import running
from attrveil.cli.finish import finish
from attrveil.cli.options import INPUTS, JUDGING, LEARNING
from attrveil.core.atomic import check_file_targets


@opt.with_flags(
    INPUTS, LEARNING, [each for each in JUDGING if each.name != "expose"], opt.flags("prefer")
)
def diagnose(
    data: opt.Data,
    keep: opt.Keep = None,
    hide: opt.Hide = None,
    max_advantage: opt.MaxAdvantage = None,
    output: Annotated[str, typer.Option(help="label, or score to forecast a score too.")] = "label",
    *,
    report: opt.Report = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Say beforehand how hard it will be, and forecast the utility at each budget."""
    with running(as_json):
        check_file_targets([report], overwrite, {"data": data, **flags})
        options = opt.python_options(flags)
        result = attrveil.diagnose(
            data,
            keep=keep or (),
            hide=hide or (),
            max_advantage=opt.budget(max_advantage),
            output=output,
            **options,
        )
        if report:
            result.save_report(report, overwrite=overwrite)
    finish(result.to_dict(), as_json, report)
