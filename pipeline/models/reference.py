"""The Mahalanobis distance of an image's radiomics from a reference set."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pipeline.base.settings import Strict

Matrix = NDArray[np.float64]
Features = Mapping[str, float]


class Reference(Strict):
    format: int = 1
    size: int = Field(ge=16, le=1024)
    """The side of the square on which radiomics are computed."""
    names: tuple[str, ...]
    mean: tuple[float, ...]
    scale: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    """Of the standardised features, already shrunk."""
    threshold: float = Field(gt=0)
    """Beyond this distance an image is out of distribution."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        sizes = {len(self.mean), len(self.scale), len(self.covariance), *map(len, self.covariance)}
        if sizes != {len(self.names)} or min(self.scale) <= 0:
            raise ValueError("the features, mean, scale and covariance do not fit together")
        _ = self.whitening  # raises unless the covariance is positive definite
        return self

    @cached_property
    def whitening(self) -> Matrix:
        return whitening(np.array(self.covariance))

    def standardise(self, images: Sequence[Features]) -> Matrix:
        """A missing value takes the reference's mean."""
        return np.nan_to_num((feature_matrix(images, self.names) - self.mean) / self.scale)

    def distance(self, features: Features) -> float:
        return float(np.linalg.norm(self.whitening @ self.standardise([features])[0]))


def feature_matrix(images: Sequence[Features], names: Sequence[str]) -> Matrix:
    values = np.array([[features.get(name, np.nan) for name in names] for features in images])
    return np.where(np.isfinite(values), values, np.nan)


def whitening(covariance: Matrix) -> Matrix:
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)), np.float64)
