"""A failed fit must stop, because a release of nothing would pass every audit."""

from torch import Tensor

from attrveil.core.errors import InputError


def refuse_diverged(values: Tensor, part: str) -> None:
    if not values.isfinite().all():
        raise InputError(
            f"The embedding hider's {part} diverged, and nothing can be said of its privacy. "
            "Try another --seed, or another --method."
        )
