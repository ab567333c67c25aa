"""The data that ships with attrveil. bundled_files/CREDIT.md has its credit and licence."""

from pathlib import Path

import pandas as pd

ADULT_PATH = Path(__file__).parent / "bundled_files" / "adult.parquet"


def adult() -> pd.DataFrame:
    """All 48,842 rows of UCI Adult, with the label `income` and the published `split`."""
    return pd.read_parquet(ADULT_PATH)
