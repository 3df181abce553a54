"""The settings of a node. Each docstring here is also its line in the config reference."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dicom_out.options import Kind, Reported, ResultOptions
from pipeline.settings import LocalPath, Strict
from pipeline.triage_settings import TriageSettings
from pipeline.verdict import Outcome


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable() and "\\" not in title):
        raise ValueError(
            f"an AE title is 1 to 16 ASCII characters with no backslash, not {title!r}"
        )
    return title


def _host(host: str) -> str:
    if not host or any(c in host for c in " /@") or host.count(":") == 1:
        raise ValueError(f"a host is a name or an address, with no scheme or port, not {host!r}")
    return host


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a port is a number")
    return value


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, AfterValidator(_host)]
Port = Annotated[int, BeforeValidator(_not_a_switch), Field(le=65535)]
Seconds = Annotated[float, Field(gt=0, le=10**8)]


class NodeSettings(Strict):
    ae_title: AeTitle = "ATCXR"
    """The AE title that senders call."""
    host: Host = "127.0.0.1"
    """The address to listen on. "0.0.0.0" is every interface."""
    port: Port = Field(default=11112, ge=0)
    """The DICOM port. 0 takes a free one."""
    data_dir: LocalPath = Field(default=Path("data"), validate_default=True)
    """Holds the ledger, the received images and the results."""
    workers: int = Field(default=1, ge=1, le=256)
    """Worker processes. Each uses one core."""
    case_seconds: Seconds = 120
    """A worker that spends longer on one image is replaced."""
    max_attempts: int = Field(default=3, ge=1)
    """An image that has cost this many workers is reported as not assessed."""


class WatchSettings(Strict):
    path: LocalPath
    """A folder whose DICOM, PNG and JPEG files are triaged. They are read and left in place."""
    settle_seconds: Seconds = 2
    """A file is taken once it has not changed for this long."""
    patience_seconds: Seconds = 300
    """A file that looks cut off is given this long to grow before it is reported."""


class RetrySettings(Strict):
    first_seconds: Seconds = 2
    """The wait after a first failure. It doubles with each further one."""
    longest_seconds: Seconds = 300
    """The longest wait."""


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


class DicomDestination(Destination):
    kind: Literal["dicom"]
    """Sends the result objects by C-STORE."""
    ae_title: AeTitle
    """Its AE title."""
    host: Host
    """Its name or address."""
    port: Port = Field(ge=1)
    """Its DICOM port."""
    objects: tuple[Kind, ...] = tuple(Kind)
    """The objects that it is sent."""
    timeout_seconds: Seconds = 30
    """How long to wait for a connection or an answer."""


class FolderDestination(Destination):
    kind: Literal["folder"]
    """Sorts cases into `positive`, `negative` and `Human_Intervention_Needed`."""
    path: LocalPath
    """Where those three folders are made."""


AnyDestination = Annotated[DicomDestination | FolderDestination, Field(discriminator="kind")]


class Config(Strict):
    node: NodeSettings = Field(default={}, validate_default=True)
    triage: TriageSettings = TriageSettings()
    results: ResultOptions = ResultOptions()
    watch: WatchSettings | None = None
    retry: RetrySettings = RetrySettings()
    destinations: tuple[AnyDestination, ...] = ()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [destination.name for destination in self.destinations]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'destinations: two have the name "{twice[0]}"')
        return self

    @model_validator(mode="after")
    def _does_not_watch_its_own_output(self) -> Self:
        outputs = {
            f'the destination "{d.name}"': d.path for d in self.destinations if d.kind == "folder"
        }
        for what, path in {**outputs, "node.data_dir": self.node.data_dir}.items():
            if self.watch and path.resolve().is_relative_to(self.watch.path.resolve()):
                raise ValueError(f"watch.path: holds {what}, so results would be triaged again")
        return self
