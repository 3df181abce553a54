"""The settings for comparing a film with the patient's earlier ones."""

from typing import Annotated

from pydantic import AfterValidator, Field

from node.config.values import AeTitle
from pipeline.base.settings import Strict
from pipeline.models.manifest import finding_key

DAY = 86400


class LowerRule(Strict):
    """Lowers a known finding by one step. A film must fit each list that is not empty."""

    findings: tuple[Annotated[str, AfterValidator(finding_key)], ...] = ()
    """With none listed, every finding but a critical one."""
    devices: tuple[str, ...] = ()
    """Device names, as `atcxr status` shows them."""
    senders: tuple[AeTitle, ...] = ()
    """Calling AE titles."""

    def covers(self, device: str, sender: str) -> bool:
        return all(
            not names or name.casefold() in {each.strip().casefold() for each in names}
            for name, names in ((device, self.devices), (sender, self.senders))
        )


class PriorSettings(Strict):
    window_days: float = Field(default=7, gt=0, le=3660)
    """A film that was taken up to this long before another is its prior."""
    fetch_from: str | None = None
    """A DICOM destination. If a positive has no prior here, the latest is fetched from it by C-GET."""
    lower: tuple[LowerRule, ...] = ()

    @property
    def window_seconds(self) -> float:
        return self.window_days * DAY
