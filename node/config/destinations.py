"""The settings of each kind of destination."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dicom_out.options import Kind, Reported
from node.config.hl7_fields import checked_fields
from node.config.tls import ClientTls
from node.config.values import AeTitle, Host, Port, Seconds
from pipeline.base.addresses import WebAddress
from pipeline.base.secret import Secret
from pipeline.base.settings import LocalPath, Strict
from pipeline.base.verdict import Outcome


class Destination(Strict):
    name: str = Field(pattern=r"^\w[\w .-]{0,63}$")
    """Names the destination in the ledger and the logs."""
    outcomes: tuple[Reported, ...] = (
        Outcome.POSITIVE,
        Outcome.NEGATIVE,
        Outcome.ABSTAIN,
        Outcome.NOT_ASSESSED,
    )
    """The outcomes that it is sent."""


class Remote(Destination):
    timeout_seconds: Seconds = 30
    """How long to wait for a connection or an answer."""


class Archive(Remote):
    objects: tuple[Kind, ...] = tuple(Kind)
    """The objects that it is sent."""
    retract: bool = False
    """When a result that it has is replaced, send a rejection note that names the old objects."""
    hides_rejected: bool = False
    """It hides what a rejection note names. Then nobody is asked to remove that by hand."""


class StoreArchive(Archive):
    wait_for_source_seconds: Seconds | None = None
    """Hold results back for up to this long, until C-FIND shows that it has the source image."""
    without_source: Literal["park", "send"] = "park"
    """What happens when that time is up. "send" may create the study."""


class DicomDestination(StoreArchive):
    kind: Literal["dicom"]
    """Sends the result objects by C-STORE."""
    ae_title: AeTitle
    """Its AE title."""
    host: Host
    """Its name or address."""
    port: Port = Field(ge=1)
    """Its DICOM port."""
    tls: ClientTls | None = None


class SenderDestination(StoreArchive):
    kind: Literal["sender"]
    """Sends the result objects by C-STORE to whoever sent the image, as `[[peers]]` lists it."""

    def name_for(self, ae_title: str) -> str:
        """Each peer has a queue of its own, so one that is down holds up no other."""
        return f"{self.name}/{ae_title.upper()}"


class DicomWebDestination(Archive):
    kind: Literal["dicomweb"]
    """Sends the result objects by STOW-RS."""
    url: WebAddress
    """The service's root, which `/studies` follows."""
    username: str | None = None
    """For HTTP basic authentication."""
    password: Secret | None = None
    """Where its password is."""
    token: Secret | None = None
    """Where a bearer token is. It is read for every batch, so a file can be renewed."""
    tls: ClientTls | None = None

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        if bool(self.username) != bool(self.password) or (self.password and self.token):
            raise ValueError("give username and password together, or a token alone")
        if self.tls and not self.url.lower().startswith("https"):
            raise ValueError("tls needs a URL that starts with https://")
        return self


class Hl7Destination(Remote):
    kind: Literal["hl7"]
    """Sends an ORU^R01 alert over MLLP."""
    host: Host
    """Its name or address."""
    port: Port = Field(ge=1)
    """Its MLLP port."""
    outcomes: tuple[Literal[Outcome.POSITIVE, Outcome.ABSTAIN], ...] = (
        Outcome.POSITIVE,
        Outcome.ABSTAIN,
    )
    """The outcomes that it is alerted to."""
    allow_uncalibrated: bool = False
    """Send alerts although the node has no site profile."""
    max_film_age_hours: float = Field(default=24, gt=0, le=10**6)
    """An older film gets no alert."""
    max_wait_seconds: Seconds = 3600
    """An alert that could not be sent this soon after the image arrived is reported as missed."""
    surge_abstains: int = Field(default=10, ge=1)
    """More abstains than this within `surge_seconds` are a surge, if they are most of the verdicts."""
    surge_seconds: Seconds = 3600
    """During a surge, abstains get no alert. Positives still do."""
    retract: bool = True
    """When a result that it was alerted to is replaced, send a correction."""
    character_set: Literal["UNICODE UTF-8", "8859/1", "ASCII"] = "UNICODE UTF-8"
    """MSH-18."""
    order_priority: bool = False
    """Also write ORC-7.6, OBR-27.6 and TQ1-9. The node never sees the order, so this can lower it."""
    fields: Annotated[Mapping[str, str], AfterValidator(checked_fields)] = {}
    """Fields to set or replace, such as `{ "OBR-3" = "{AccessionNumber}^RIS" }`."""
    tls: ClientTls | None = None


class FolderDestination(Destination):
    kind: Literal["folder"]
    """Sorts cases into `positive`, `negative` and `Human_Intervention_Needed`."""
    path: LocalPath
    """Where those three folders are made."""
    share_with: Literal["nobody", "group", "everyone"] = "nobody"
    """Who besides the service's user can read the cases. The group can also move them."""


Resolved = DicomDestination | DicomWebDestination | Hl7Destination | FolderDestination
AnyDestination = Annotated[Resolved | SenderDestination, Field(discriminator="kind")]
