"""attrveil sweep"""

from typing import Annotated, Any

import typer

import attrveil
from attrveil.cli import options as opt
from attrveil.cli.console import running
from attrveil.cli.finish import finish
from attrveil.cli.options import INPUTS, LEARNING


@opt.with_flags(
    INPUTS, LEARNING, opt.flags("view", "metric", "protocol", "dim", "impose_sr", "cell_ratio")
)
def sweep(
    data: opt.Data,
    out: opt.OutFolder,
    keep: opt.Keep = None,
    hide: opt.Hide = None,
    method: Annotated[str, typer.Option(help="The hider.")] = "adversarial",
    lambdas: Annotated[
        str | None, typer.Option(metavar="L,L", help="Default: 0.1 to 0.9, or the hider's own.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds to train at each setting.")] = 1,
    *,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Measure the trade-off curve over lambda, or over another hider's setting."""
    with running(as_json):
        result = attrveil.sweep(
            data,
            keep=keep,
            hide=hide or (),
            method=method,
            lambdas=opt.numbers(lambdas, "--lambdas"),
            seeds=seeds,
            out=out,
            overwrite=overwrite,
            **opt.python_options(flags),
        )
    finish(result.to_dict(), as_json, out / "sweep.csv", out / "report.html")
