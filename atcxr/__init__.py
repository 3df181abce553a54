"""Pulmonary edema triage of chest radiographs. Research use only; not a cleared medical device.

>>> import atcxr
>>> result = atcxr.triage("chest.dcm")
>>> result.outcome, result.probability, result.reason

Only the names in `__all__` are public.
"""

from node.api import Result, triage
from pipeline.errors import AtcxrError
from pipeline.product import VERSION as __version__  # noqa: N811
from pipeline.signals.radiomics import radiomics_features
from pipeline.verdict import Outcome

__all__ = ["AtcxrError", "Outcome", "Result", "__version__", "radiomics_features", "triage"]
