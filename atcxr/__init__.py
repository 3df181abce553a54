"""Triage of chest radiographs. Research use only; not a cleared medical device.

>>> import atcxr
>>> result = atcxr.triage("chest.dcm")
>>> result.urgency, result.findings["pneumothorax"].outcome
>>> results = atcxr.Triager()(["one.dcm", "two.png"])

Only the names in `__all__` are public.
"""

from node.offline.api import Result, Triager, triage
from pipeline.base.errors import AtcxrError
from pipeline.base.product import VERSION as __version__  # noqa: N811
from pipeline.base.verdict import Outcome, Urgency
from pipeline.signals.radiomics import radiomics_features

__all__ = [
    "AtcxrError",
    "Outcome",
    "Result",
    "Triager",
    "Urgency",
    "__version__",
    "radiomics_features",
    "triage",
]
