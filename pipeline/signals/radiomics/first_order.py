"""First-order features, from the histogram of grey values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# PyRadiomics adds this inside every logarithm, and it shows on flat images.
EPSILON = np.spacing(1)


def entropy(shares: NDArray[Any], axis: int | tuple[int, ...] | None = None) -> Any:
    return -(shares * np.log2(shares + EPSILON)).sum(axis)


def features(counts: NDArray[Any], bin_width: int) -> dict[str, Any]:
    values = np.arange(len(counts), dtype=np.float64)
    total = counts.sum()
    shares = counts / total
    ranks = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1]) * (total - 1)
    below, above = np.searchsorted(counts.cumsum(), [np.floor(ranks), np.ceil(ranks)], "right")
    low, p10, p25, median, p75, p90, high = below + (above - below) * (ranks % 1)

    mean = counts @ values / total
    variance, third, fourth = (shares @ (values - mean) ** power for power in (2, 3, 4))
    core = counts * ((values >= p10) & (values <= p90))
    core_mean = core @ values / core.sum()
    binned = np.add.reduceat(counts, np.arange(0, len(counts), bin_width)) / total
    energy = counts @ values**2
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": energy,
        "Entropy": entropy(binned),
        "InterquartileRange": p75 - p25,
        "Kurtosis": fourth / (variance or 1) ** 2,
        "Maximum": high,
        "Mean": mean,
        "MeanAbsoluteDeviation": shares @ abs(values - mean),
        "Median": median,
        "Minimum": low,
        "Range": high - low,
        "RobustMeanAbsoluteDeviation": core @ abs(values - core_mean) / core.sum(),
        "RootMeanSquared": np.sqrt(energy / total),
        "Skewness": third / (variance or 1) ** 1.5,
        "TotalEnergy": energy,  # pixels have unit area
        "Uniformity": binned @ binned,
        "Variance": variance,
    }
