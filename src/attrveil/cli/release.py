"""attrveil release"""

from pathlib import Path
from typing import Annotated, Any

import typer

import attrveil
from attrveil.cli import options as opt
from attrveil.cli.console import running
from attrveil.cli.options import INPUTS, LEARNING
from attrveil.cli.summaries import finish
from attrveil.core.atomic import check_file_targets

_FOR_RAW_INPUTS = {
    *("text", "images", "image_column", "skip_bad_images"),
    *("backbone", "input_size", "pooling", "seed"),
}


@opt.with_flags(
    [each for each in (*INPUTS, *LEARNING) if each.name not in _FOR_RAW_INPUTS],
    opt.flags("repeats"),
)
def release(
    data: opt.Data,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The release: .csv, .tsv, .parquet, or .npy.")
    ],
    hide: opt.Hide = None,
    keep: opt.Keep = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your private list, to join results back.")
    ] = None,
    key_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add a column of random keys to both files.")
    ] = None,
    view: Annotated[
        str | None,
        typer.Option(
            help="overall (default), or beyond-target to leave the kept column unchanged."
        ),
    ] = None,
    known: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns that the recipient has. They stay unchanged."),
    ] = None,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="Do not shuffle the rows. Outside the proof.")
    ] = False,
    carry: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns that stay with their person. Outside the proof."),
    ] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option(metavar="EXPRESSION", help='Every row obeys it: "total = price * quantity".'),
    ] = None,
    pool: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows from a synthesiser that you trust.")
    ] = None,
    ledger: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Your private record, so that later batches can follow."),
    ] = None,
    id_column: Annotated[
        str | None,
        typer.Option(
            "--id", metavar="COL", help="Identifies a person in every run with the ledger."
        ),
    ] = None,
    refresh: Annotated[
        bool,
        typer.Option("--refresh", help="New rows for people who changed. Outside the proof."),
    ] = False,
    max_advantage: opt.MaxAdvantage = None,
    seed: Annotated[int, typer.Option(help="Of the pool and the attacks; never of the key.")] = 0,
    report: opt.Report = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Get the same table or vectors back, with a proof that no row reveals what you hide.

    It is for rows whose hidden labels you hold. For rows that are still to come, use `fit`.
    """
    with running(as_json):
        check_file_targets([out, keys, report], overwrite, {"data": data, "pool": pool, **flags})
        result = attrveil.release(
            data,
            hide=hide or (),
            keep=keep,
            out=out,
            keys=keys,
            key_column=key_column,
            view=view,
            known=opt.names(known),
            keep_order=keep_order,
            carry=opt.names(carry),
            rule=rule,
            pool=pool,
            ledger=ledger,
            id=id_column,
            refresh=refresh,
            max_advantage=opt.budget(max_advantage),
            overwrite=overwrite,
            seed=seed,
            **opt.python_options(flags),
        )
        if report:
            result.save_report(report, overwrite=overwrite)
    written = [out, keys] if "release" in result.run.digests else []
    finish(result.to_dict(), as_json, *written, report)
