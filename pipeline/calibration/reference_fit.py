"""Fitting the reference that the distance is measured from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

from pipeline.base.errors import DataError
from pipeline.models.reference import Features, Matrix, Reference, feature_matrix, whitening

PERCENTILE = 95
_FOLDS = 20
# The features are nearly collinear; this much of the identity keeps their covariance invertible.
_RIDGE = 0.02
# A site's covariance leans on the bundle's as if the bundle's came from this many patients.
_PRIOR_PATIENTS = 20
_FILMS_A_GROUP = 4
_MOST_TO_GROUP = 3000  # beyond this, no one patient moves the fit


def fit_bundle_reference(
    fitted: Sequence[Features], unseen: Sequence[Features], size: int
) -> Reference:
    """Mean and covariance from one set of images, and the threshold from another."""
    values = feature_matrix(fitted, names := list(fitted[0]))
    varies = np.nan_to_num(np.nanstd(values, 0)) > 1e-12 * abs(np.nan_to_num(values)).max(0)
    if not varies.any():
        raise DataError("the training images are all alike, so no reference can be fitted")
    values = values[:, varies]
    mean, scale = np.nanmean(values, 0), np.nanstd(values, 0)
    scores = np.nan_to_num((values - mean) / scale)
    reference = Reference(
        size=size,
        names=tuple(name for name, kept in zip(names, varies, strict=True) if kept),
        mean=mean.tolist(),
        scale=scale.tolist(),
        covariance=((1 - _RIDGE) * _covariance(scores) + _RIDGE * np.eye(len(mean))).tolist(),
        threshold=1,
    )
    threshold = np.percentile([reference.distance(image) for image in unseen], PERCENTILE)
    return reference.model_copy(update={"threshold": float(threshold)})


def fit_site_reference(
    images: Sequence[Features], patients: Sequence[str], prior: Reference
) -> tuple[Reference, NDArray[np.float64]]:
    """A site's reference, and each image's distance from a fit that left its patient out."""
    scores = prior.standardise(images)
    _, patient = np.unique(patients, return_inverse=True)
    towards = np.array(prior.covariance)
    distances = np.empty(len(images))
    for fold in np.unique(patient % _FOLDS):
        left_out = patient % _FOLDS == fold
        mean, covariance = _shrunk(scores[~left_out], patient[~left_out], towards)
        distances[left_out] = np.linalg.norm(
            (scores[left_out] - mean) @ whitening(covariance).T, axis=1
        )
    mean, covariance = _shrunk(scores, patient, towards)
    reference = Reference(
        size=prior.size,
        names=prior.names,
        mean=(prior.mean + mean * prior.scale).tolist(),
        scale=prior.scale,
        covariance=covariance.tolist(),
        threshold=max(float(np.percentile(distances, PERCENTILE, method="higher")), 1e-6),
    )
    return reference, distances


def look_alike_groups(images: Sequence[Features], prior: Reference) -> list[str]:
    """Stand-ins for patients who are not named.

    Films of one patient resemble each other, so leaving out single films would set the threshold
    too low. Leaving out films that look alike together does not.
    """
    if len(images) > _MOST_TO_GROUP:
        return [str(place) for place in range(len(images))]
    tree = linkage(prior.standardise(images) @ prior.whitening.T, "ward")
    return [str(group) for group in fcluster(tree, len(images) // _FILMS_A_GROUP, "maxclust")]


def _shrunk(scores: Matrix, patient: NDArray[np.intp], towards: Matrix) -> tuple[Matrix, Matrix]:
    lean = _PRIOR_PATIENTS / (_PRIOR_PATIENTS + len(np.unique(patient)))
    return scores.mean(0), (1 - lean) * _covariance(scores) + lean * towards


def _covariance(scores: Matrix) -> Matrix:
    centred = scores - scores.mean(0)
    return np.asarray(centred.T @ centred / len(scores))
