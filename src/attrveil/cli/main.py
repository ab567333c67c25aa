"""The commands. Each imports its workflow only when it runs, so --help needs no PyTorch."""

from pathlib import Path
from typing import Annotated, Any

import typer

import attrveil
from attrveil.cli import options as opt
from attrveil.cli.console import BUDGET_NOT_SHOWN, note, print_json, running, say
from attrveil.cli.summary import summarise
from attrveil.core.atomic import check_file_target
from attrveil.core.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def main() -> None:
    app(prog_name="attrveil")


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"attrveil {attrveil.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Keep one attribute, hide another, and measure what a fresh attacker can still infer.

    Exit status: 0 done, 2 bad input, 3 a budget was set and is not shown to be met.
    """


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write.")] = None,
    device: opt.Device = "auto",
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Keep income and hide sex on the bundled Adult data, three ways."""
    from attrveil.workflows import demo as workflow

    out = out or workflow.unused_folder()
    with running(as_json):
        result = workflow.demo(out, overwrite=overwrite, device=device)
    _finish(result.to_dict(), as_json, out / "report.html")


@app.command()
@opt.with_flags(opt.INPUTS, opt.LEARNING)
def scan(
    data: opt.Data,
    columns: Annotated[str | None, typer.Option(metavar="A,B", help="Default: all.")] = None,
    hide: Annotated[
        str | None, typer.Option(metavar="COL", help="Rank the rest by what hiding this costs.")
    ] = None,
    fr: Annotated[
        bool | None, typer.Option("--fr/--no-fr", help="Measure FR. Default: if inputs are named.")
    ] = None,
    check_groups: Annotated[
        bool, typer.Option("--check-groups", help="Train the proposed task groups to check them.")
    ] = False,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write row weights that make two --columns independent."),
    ] = None,
    report: opt.Report = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Check a data set for bias: every pair of attributes, most associated first."""
    with running(as_json):
        _check_files(overwrite, report, weights)
        options, chosen = opt.python_options(flags), opt.names(columns)
        if weights:
            _write_weights(data, chosen, weights, overwrite, options)
        result = attrveil.scan(
            data, columns=chosen, hide=hide, fr=fr, check_groups=check_groups, **options
        )
        if report:
            result.save_report(report, overwrite=overwrite)
    _finish(result.to_dict(), as_json, weights, report)


@app.command()
@opt.with_flags(opt.INPUTS, opt.LEARNING, opt.JUDGING[:3])
def diagnose(
    data: opt.Data,
    keep: opt.Keep = None,
    hide: opt.Hide = None,
    prefer: opt.Prefer = "privacy",
    report: opt.Report = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Say beforehand how hard it will be, and forecast the utility at each budget."""
    with running(as_json):
        _check_files(overwrite, report)
        options = opt.python_options(flags | {"prefer": prefer})
        result = attrveil.diagnose(data, keep=keep or (), hide=hide or (), **options)
        if report:
            result.save_report(report, overwrite=overwrite)
    _finish(result.to_dict(), as_json, report)


@app.command()
@opt.with_flags(opt.INPUTS, opt.LEARNING, opt.JUDGING)
def fit(
    data: opt.Data,
    out: opt.OutFolder,
    keep: opt.Keep = None,
    hide: opt.Hide = None,
    method: Annotated[
        str, typer.Option(help="auto, code, embedding, adversarial or linear.")
    ] = "auto",
    max_advantage: opt.MaxAdvantage = None,
    privacy_weight: Annotated[
        float | None, typer.Option("--lambda", help="The paper's weight on privacy, 0 to 1.")
    ] = None,
    dim: opt.Dim = None,
    prefer: opt.Prefer = "privacy",
    impose_sr: opt.ImposeSr = None,
    cell_ratio: opt.CellRatio = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Learn a representation, audit it, and save the model.

    The code and embedding hiders have a budget of 0.05 unless you set one; the others have none.
    """
    with running(as_json):
        result = attrveil.fit(
            data,
            keep=keep,
            hide=hide or (),
            method=method,
            max_advantage=opt.budget(max_advantage),
            privacy_weight=privacy_weight,
            dim=dim,
            impose_sr=impose_sr,
            cell_ratio=opt.numbers(cell_ratio, "--cell-ratio", ":"),
            out=out,
            overwrite=overwrite,
            **opt.python_options(flags | {"prefer": prefer}),
        )
    _finish(result.to_dict(), as_json, out, out / "report.html")


@app.command()
@opt.with_flags(opt.INPUTS, opt.LEARNING, opt.JUDGING[:3])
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
    dim: opt.Dim = None,
    impose_sr: opt.ImposeSr = None,
    cell_ratio: opt.CellRatio = None,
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
            dim=dim,
            impose_sr=impose_sr,
            cell_ratio=opt.numbers(cell_ratio, "--cell-ratio", ":"),
            out=out,
            overwrite=overwrite,
            **opt.python_options(flags),
        )
    _finish(result.to_dict(), as_json, out / "sweep.csv", out / "report.html")


@app.command()
@opt.with_flags(opt.INPUTS, opt.LEARNING, opt.JUDGING)
def audit(
    data: opt.Data,
    keep: opt.Keep = None,
    hide: opt.Hide = None,
    released: Annotated[
        Path | None, typer.Option(metavar="Z.npy", help="Any tool's output, one row for each.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A saved model; its budget is the default.")
    ] = None,
    max_advantage: opt.MaxAdvantage = None,
    report: opt.Report = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Measure what fresh attackers infer from a release, a saved model, or the inputs."""
    with running(as_json):
        _check_files(overwrite, report)
        result = attrveil.audit(
            data,
            keep=keep,
            hide=hide,
            released=released,
            model=model,
            max_advantage=opt.budget(max_advantage),
            **opt.python_options(flags),
        )
        if report:
            result.save_report(report, overwrite=overwrite)
    _finish(result.to_dict(), as_json, report)


@app.command()
@opt.with_flags(opt.INPUTS)
def transform(
    folder: opt.ModelFolder,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="New rows. No labels are needed.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .npy, .csv or .parquet file.")],
    carry: Annotated[
        list[str] | None, typer.Option("--carry", "--id", metavar="A,B", help="Id columns to copy.")
    ] = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Apply a saved model to new rows, in order and at constant memory."""
    with running(as_json):
        options = opt.python_options(flags)
        model = attrveil.load(folder, device=options.pop("device", "auto"))
        done = model.transform_to(data, out, carry=opt.names(carry), overwrite=overwrite, **options)
    _finish({"command": "transform", "out": str(out), **vars(done)}, as_json, out)


@app.command()
def export(
    folder: opt.ModelFolder,
    onnx: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX file to write.")],
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Export a saved model to ONNX, checked against onnxruntime."""
    with running(as_json):
        graph = attrveil.load(folder, device="cpu").export_onnx(onnx, overwrite=overwrite)
    _finish({"command": "export", "out": str(onnx), **graph}, as_json, onnx)


@app.command()
def study(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.toml", help="The grid of trials.")],
    out: opt.OutFolder,
    workers: Annotated[int | None, typer.Option(help="Run on this many local workers.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on an existing Dask cluster.")
    ] = None,
    device: opt.Device = "auto",
    as_json: opt.Json = False,
) -> None:
    """Run a grid of trials. Run it again to resume."""
    with running(as_json):
        result = attrveil.run_study(spec, out, workers=workers, scheduler=scheduler, device=device)
    _finish(result.to_dict(), as_json, out / "results.csv", out / "report.html")


def _write_weights(
    data: Path, columns: list[str] | None, path: Path, overwrite: bool, options: dict[str, Any]
) -> None:
    import pandas as pd

    from attrveil.data.options import SourceOptions
    from attrveil.data.sink import write_rows

    if columns is None or len(columns) != 2:
        raise InputError("--weights balances one pair. Name it with --columns A,B.")
    source = {key: value for key, value in options.items() if key in SourceOptions.__annotations__}
    weights = attrveil.sample_weights(data, columns[0], columns[1], **source)
    write_rows(path, [pd.DataFrame({"weight": weights})], overwrite)


def _check_files(overwrite: bool, *paths: Path | None) -> None:
    for path in filter(None, paths):
        check_file_target(path, overwrite)


def _finish(result: dict[str, Any], as_json: bool, *written: Path | None) -> None:
    if as_json:
        print_json(result)
    else:
        summarise(result)
    for warning in result.get("warnings", ()):
        note(f"Warning: {warning}", "yellow")
    if any(written):
        (note if as_json else say)(f"Wrote {', '.join(str(each) for each in written if each)}")
    if result.get("verdict") in ("exceeded", "inconclusive"):
        raise typer.Exit(BUDGET_NOT_SHOWN)
