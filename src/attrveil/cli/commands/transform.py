"""attrveil transform"""

from pathlib import Path
from typing import Annotated, Any

import typer

import attrveil
from attrveil.cli import options as opt
from attrveil.cli.console import note, running
from attrveil.cli.finish import finish
from attrveil.cli.options import INPUTS
from attrveil.core.atomic import check_file_target


@opt.with_flags(INPUTS)
def transform(
    folder: opt.ModelFolder,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="New rows. No labels are needed.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .npy, .csv, .tsv or .parquet file.")],
    carry: Annotated[
        list[str] | None, typer.Option("--carry", "--id", metavar="A,B", help="Id columns to copy.")
    ] = None,
    accept_shift: Annotated[
        bool, typer.Option("--accept-shift", help="Go on if a column can no longer be read.")
    ] = False,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Apply a saved model to new rows, in order and at constant memory."""
    with running(as_json):
        options = opt.python_options(flags)
        check_file_target(out, overwrite, {"model": folder})
        model = attrveil.load(folder, device=options.pop("device", "auto"))
        done = model.transform_to(
            data,
            out,
            carry=opt.names(carry),
            overwrite=overwrite,
            accept_shift=accept_shift,
            **options,
        )
    finish({"command": "transform", "out": str(out), **vars(done)}, as_json, out)
    for sentence in done.not_covered:
        note(sentence)
