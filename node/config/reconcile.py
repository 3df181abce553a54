"""The settings of the daily comparison with the PACS."""

from pydantic import Field

from pipeline.base.settings import Strict

MOST_DAYS = 90


class ReconcileSettings(Strict):
    """With this section, the node does what `atcxr reconcile` does, once a day."""

    source: str | None = None
    """The DICOM destination to ask, if there are several."""
    hour: int = Field(default=3, ge=0, le=23)
    """When it starts, in local time."""
    days: int = Field(default=2, ge=1, le=MOST_DAYS)
    """How many days before today are checked, as well as today."""
    fetch: bool = False
    """Fetch the chest films that have no outcome here. Their results are sent as usual."""
    resend: bool = False
    """Send again the results that the PACS took and no longer has."""
    move: bool = False
    """Fetch by C-MOVE to the node's own AE title, and not by C-GET."""
