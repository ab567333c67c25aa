"""The full hider, since a quicker model would choose other walks."""

import numpy as np
import pandas as pd

import attrveil


def test_an_amount_unrelated_to_the_secret_keeps_nearly_all_of_its_r2():
    """By chance, the plain model shows a leak of 0.06 on these fitting rows."""
    rng, n = np.random.default_rng(0), 8000
    woman, x = rng.random(n) < 0.5, rng.normal(size=(n, 5))
    x[:, 4] += 0.5 * woman
    amount = 1000 + 200 * x[:, 0] + 100 * x[:, 1] + rng.normal(0, 200, n)
    rows = pd.DataFrame(x.round(3)).add_prefix("x")
    rows = rows.assign(sex=np.where(woman, "F", "M"), amount=amount.round(2))
    result = attrveil.fit(rows, keep="amount", hide="sex", output="score")
    assert (result.verdict, result.calibration.plain) == ("certified", True)
    assert result.usefulness.amount.r2.value >= 0.48
