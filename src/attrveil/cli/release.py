"""attrveil release"""

from typing import Any

from attrveil.api.job import JOB_OPTIONS
from attrveil.cli import options as opt
from attrveil.cli.console import running
from attrveil.cli.summaries import finish
from attrveil.io.urls import without_password

_FLAGS = {name: option for name, option in JOB_OPTIONS.items() if name not in ("data", "tables")}


@opt.with_flags([opt.flag(option) for option in _FLAGS.values()])
def release(
    data: opt.DataOrConfig = None,
    *,
    config: opt.Config = None,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Make a synthetic copy of your data that hides one column.

    Each synthetic row stands for one of your rows, so you can join the
    recipient's results back to real people. attrveil proves that a row reveals
    nothing about the hidden column. It also attacks the file, and writes it only
    if no attack does clearly better than --max-advantage allows (default: 0.05).

    Examples:
      attrveil release people.csv --hide sex --keep income \\
          --out shared.csv --keys keys.csv --report report.html
      attrveil release shop.sqlite --people customers --public products \\
          --hide sex --out shared.sqlite --keys keys.csv
    """
    from attrveil.api.release.checks import checked_job  # --help needs no NumPy
    from attrveil.api.release.pipeline import run

    with running(as_json):
        given = {"data": data, "config": config, **opt.python_options(flags, _FLAGS)}
        job = checked_job(given, is_trial_without_out=True)
        result = run(job)
    out = without_password(job.out) if isinstance(job.out, str) else job.out
    written = [out, job.keys] if result.files else []
    finish(result.to_dict(), as_json, *written, report=job.report)
