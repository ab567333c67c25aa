"""Centres and scales that survive wild values, and that give away no one's own value."""

import numpy as np

from attrveil.core.limits import MIN_PEOPLE

CLIP = 100.0  # standardised values are cut off here, so that no outlier overflows a network
CHUNK_VALUES = 1_000_000
_SAMPLE_VALUES = 1_000_000
_SAMPLE_ROWS = 2_000
_FAR = 1_000.0  # typical deviations from the median
_FEW = 0.01


def centre_and_scale(
    x: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, in float64; a constant column's scale is 1.

    Wild values would squeeze all the others into one float32 and so hide what they carry. A few
    are left out of the moments. If there are many, the centre is the median instead, because
    float32 is finest near zero.

    A median is someone's value, and the moments of a column in which only a few people stand out
    give theirs away, so both are rounded to a power of two. `groups` says whose each row is.
    """
    median, typical, many_far = _bulk(x)
    reach = np.maximum(_bounded(x.max(axis=0)) - median, median - _bounded(x.min(axis=0)))
    with np.errstate(over="ignore"):
        limit = np.where(many_far | (typical == 0), reach, np.minimum(reach, _FAR * typical))
    unit = np.where(limit > 0, limit, 1.0)  # squares of values in this unit cannot overflow
    differing, count, total, squares = np.zeros((4, x.shape[1]))
    step = max(1, CHUNK_VALUES // x.shape[1])
    for start in range(0, len(x), step):
        deviation = _bounded(x[start : start + step]) - median
        differing += np.count_nonzero(deviation, axis=0)
        near = np.abs(deviation) <= limit
        deviation *= near
        deviation /= unit
        count += near.sum(axis=0)
        total += deviation.sum(axis=0)
        squares += np.einsum("ij,ij->j", deviation, deviation)
    mean = total / count
    scale = unit * np.sqrt(np.maximum(squares / count - mean**2, 0))
    centre, scale = median + np.where(many_far, 0, unit * mean), np.where(scale > 0, scale, 1.0)
    few = (differing > 0) & (differing < _rows_of_few_people(groups))
    grain = _power_of_two(np.where(many_far, typical, scale))
    rounded = centre - np.fmod(centre, grain)
    return np.where(few | many_far, rounded, centre), np.where(few, _power_of_two(scale), scale)


def _rows_of_few_people(groups: np.ndarray | None) -> int:
    """Fewer rows than this may be those of fewer than MIN_PEOPLE people."""
    if groups is None:
        return MIN_PEOPLE
    return int(np.sort(np.unique(groups, return_counts=True)[1])[1 - MIN_PEOPLE :].sum()) + 1


def _power_of_two(x: np.ndarray) -> np.ndarray:
    return np.exp2(np.round(np.log2(x)))


def standardise(x: np.ndarray, centre: np.ndarray | float, scale: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        z = np.subtract(x, centre, dtype=np.float64)
        z /= scale
    return np.clip(z, -CLIP, CLIP, out=z)


def _bounded(x: np.ndarray) -> np.ndarray:
    """In float64, and small enough that no difference overflows."""
    return np.clip(x, -1e300, 1e300, dtype=np.float64)


def _bulk(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a sample: the median, the median non-zero deviation, and whether many lie far out."""
    size = min(len(x), _SAMPLE_ROWS, max(200, _SAMPLE_VALUES // x.shape[1]))
    sample = np.sort(_bounded(x[np.linspace(0, len(x) - 1, size).astype(int)]), axis=0)
    median = sample[size // 2]
    deviations = np.sort(np.abs(sample - median), axis=0)
    zeros = np.count_nonzero(deviations == 0, axis=0)
    typical = deviations[(zeros + size - 1) // 2, np.arange(x.shape[1])]
    return median, typical, (deviations / _FAR > typical).mean(axis=0) > _FEW
