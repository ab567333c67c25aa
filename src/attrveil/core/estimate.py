"""A value that travels with its interval."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A measured value and its interval, which is 95% two-sided unless stated otherwise."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"
