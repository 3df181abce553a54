"""Run-length, size-zone, dependence and tone-difference features.

The first three count things that have a grey level and a size. They share their formulas and
differ only in what the results are called.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.signals.radiomics.first_order import entropy

Counts = NDArray[np.int64]

_NOT_DEFINED_FOR_DEPENDENCE = ("GrayLevelNonUniformityNormalized", "DependencePercentage")
_COARSENESS_OF_A_FLAT_IMAGE = 1e6


def run_features(counts: Counts) -> dict[str, Any]:
    each = [
        _emphases(*_cells(direction), words=("Short", "Long", "Run", "Run", "RunLength", "Run"))
        for direction in counts
    ]
    return {name: sum(values[name] for values in each) / len(each) for name in each[0]}


def zone_features(levels: Counts, sizes: Counts) -> dict[str, Any]:
    cells, counts = np.unique(sizes * 256 + levels, return_counts=True)
    words = ("Small", "Large", "Area", "Zone", "SizeZone", "Zone")
    return _emphases(cells % 256, cells // 256, counts, words=words)


def dependence_features(counts: Counts) -> dict[str, Any]:
    words = ("Small", "Large", "Dependence", "Dependence", "Dependence", "")
    values = _emphases(*_cells(counts), words=words)
    return {name: values[name] for name in values if name not in _NOT_DEFINED_FOR_DEPENDENCE}


def _cells(matrix: Counts) -> tuple[Counts, Counts, Counts]:
    levels, sizes = np.nonzero(matrix)
    return levels + 1, sizes + 1, matrix[levels, sizes]


def _emphases(
    levels: Counts, sizes: Counts, counts: Counts, words: tuple[str, ...]
) -> dict[str, Any]:
    small, large, extent, thing, size_name, grey_suffix = words
    total = counts.sum()
    shares = counts / total
    level2, size2 = levels.astype(np.float64) ** 2, sizes.astype(np.float64) ** 2
    by_level = (np.bincount(levels, shares) ** 2).sum()
    by_size = (np.bincount(sizes, shares) ** 2).sum()
    return {
        "GrayLevelNonUniformity": by_level * total,
        "GrayLevelNonUniformityNormalized": by_level,
        "GrayLevelVariance": shares @ (levels - counts @ levels / total) ** 2,
        f"HighGrayLevel{grey_suffix}Emphasis": shares @ level2,
        f"LowGrayLevel{grey_suffix}Emphasis": shares @ (1 / level2),
        f"{large}{extent}Emphasis": shares @ size2,
        f"{large}{extent}HighGrayLevelEmphasis": shares @ (size2 * level2),
        f"{large}{extent}LowGrayLevelEmphasis": shares @ (size2 / level2),
        f"{small}{extent}Emphasis": shares @ (1 / size2),
        f"{small}{extent}HighGrayLevelEmphasis": shares @ (level2 / size2),
        f"{small}{extent}LowGrayLevelEmphasis": shares @ (1 / (level2 * size2)),
        f"{size_name}NonUniformity": by_size * total,
        f"{size_name}NonUniformityNormalized": by_size,
        f"{thing}Entropy": entropy(shares),
        f"{thing}Percentage": total / (counts @ sizes),
        f"{thing}Variance": shares @ (sizes - counts @ sizes / total) ** 2,
    }


def tone_difference_features(counts: Counts, differences: NDArray[np.float64]) -> dict[str, Any]:
    present = np.flatnonzero(counts)
    total = counts.sum()
    levels, shares, differences = present + 1, counts[present] / total, differences[present]
    weighted = shares * differences
    gaps = abs(np.subtract.outer(levels, levels))
    either = np.add.outer(shares, shares)
    spread = abs(np.subtract.outer(levels * shares, levels * shares)).sum()
    level_pairs = len(levels) * (len(levels) - 1)
    return {
        "Busyness": weighted.sum() / spread if spread else 0,
        "Coarseness": 1 / weighted.sum() if weighted.any() else _COARSENESS_OF_A_FLAT_IMAGE,
        "Complexity": (gaps * np.add.outer(weighted, weighted) / either).sum() / total,
        "Contrast": shares @ gaps**2 @ shares * differences.sum() / total / (level_pairs or 1),
        "Strength": (either * gaps**2).sum() / differences.sum() if differences.any() else 0,
    }
