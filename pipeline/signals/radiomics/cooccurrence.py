"""Grey-level co-occurrence (GLCM) features, averaged over the four directions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.signals.radiomics.first_order import EPSILON, entropy


def features(pairs: NDArray[np.int64]) -> dict[str, Any]:
    both_ways = pairs + pairs.transpose(0, 2, 1)
    present = np.flatnonzero(both_ways.sum((0, 1)))
    each = [_one_direction(counts[np.ix_(present, present)], present + 1) for counts in both_ways]
    return {name: sum(values[name] for values in each) / len(each) for name in each[0]}


def _one_direction(counts: NDArray[np.int64], levels: NDArray[np.intp]) -> dict[str, Any]:
    joint = counts / counts.sum()
    marginal = joint.sum(1)  # the matrix is symmetric, so one marginal serves for both
    top = levels[-1]
    mean = marginal @ levels
    centred = levels - mean
    variance = marginal @ centred**2

    sums = np.bincount(np.add.outer(levels, levels).ravel(), joint.ravel())
    gaps = np.bincount(abs(np.subtract.outer(levels, levels)).ravel(), joint.ravel())
    cluster = np.arange(len(sums)) - 2 * mean
    gap = np.arange(len(gaps))
    mean_gap = gaps @ gap

    independent = np.outer(marginal, marginal)
    joint_entropy, marginal_entropy = entropy(joint), entropy(marginal)
    cross_entropy = -(joint * np.log2(independent + EPSILON)).sum()
    information = max(entropy(independent) - joint_entropy, 0)
    return {
        "Autocorrelation": levels @ joint @ levels,
        "ClusterProminence": sums @ cluster**4,
        "ClusterShade": sums @ cluster**3,
        "ClusterTendency": sums @ cluster**2,
        "Contrast": gaps @ gap**2,
        "Correlation": centred @ joint @ centred / (variance + EPSILON) if variance else 1,
        "DifferenceAverage": mean_gap,
        "DifferenceEntropy": entropy(gaps),
        "DifferenceVariance": gaps @ (gap - mean_gap) ** 2,
        "Id": gaps @ (1 / (1 + gap)),
        "Idm": gaps @ (1 / (1 + gap**2)),
        "Idmn": gaps @ (1 / (1 + (gap / top) ** 2)),
        "Idn": gaps @ (1 / (1 + gap / top)),
        "Imc1": (joint_entropy - cross_entropy) / marginal_entropy,
        "Imc2": np.sqrt(1 - np.exp(-2 * information)),
        "InverseVariance": gaps[1:] @ (1 / gap[1:] ** 2),
        "JointAverage": mean,
        "JointEnergy": (joint**2).sum(),
        "JointEntropy": joint_entropy,
        "MCC": _maximal_correlation(joint, independent),
        "MaximumProbability": joint.max(),
        "SumAverage": 2 * mean,
        "SumEntropy": entropy(sums),
        "SumSquares": variance,
    }


def _maximal_correlation(joint: NDArray[np.float64], independent: NDArray[np.float64]) -> float:
    """The second largest singular value of the joint distribution, scaled by its marginals."""
    if len(joint) < 2:
        return 1
    eigenvalues = np.linalg.eigvals((joint / (independent + EPSILON)) @ joint)
    return float(np.sqrt(max(np.sort(eigenvalues.real)[-2], 0)))
