"""Where embeddings and auto-encoders are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """A private subfolder of $ATTRVEIL_CACHE, or of the user's cache folder."""
    folder = Path(os.environ.get("ATTRVEIL_CACHE") or user_cache_path("attrveil")) / name
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder
