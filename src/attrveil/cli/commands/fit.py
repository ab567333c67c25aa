"""attrveil fit"""

from typing import Any

import attrveil
from attrveil.cli import options as opt
from attrveil.cli.console import running
from attrveil.cli.finish import finish
from attrveil.cli.options import HIDING, INPUTS, JUDGING, LEARNING


@opt.with_flags(INPUTS, LEARNING, JUDGING, HIDING)
def fit(
    data: opt.Data,
    out: opt.OutFolder,
    keep: opt.Keep = None,
    hide: opt.Hide = None,
    *,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
    **flags: Any,
) -> None:
    """Learn a label, a score or a vector, audit it, and save the model.

    The budget is 0.05 unless you set one. The adversarial and linear methods have no default.
    """
    with running(as_json):
        result = attrveil.fit(
            data,
            keep=keep,
            hide=hide or (),
            out=out,
            overwrite=overwrite,
            **opt.python_options(flags),
        )
    finish(result.to_dict(), as_json, out, out / "report.html")
