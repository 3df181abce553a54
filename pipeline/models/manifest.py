"""The table of contents of a bundle."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pipeline.models.tuning import Tuning
from pipeline.settings import Strict

FORMAT = 1
MEMBER_NAME = r"^[a-z0-9][a-z0-9_-]{0,39}$"

FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
# Results take their source's character set, and ASCII is in all of them.
DicomText = Annotated[str, Field(pattern=r"^[ -\[\]-~]{1,40}$")]


class Concept(Strict):
    value: Annotated[DicomText, Field(max_length=16)]
    scheme: Annotated[DicomText, Field(max_length=16)] = "SCT"
    meaning: DicomText


class Finding(Strict):
    label: DicomText
    """Its name in label tables and series descriptions."""
    code: Concept
    site: Concept

    @property
    def name(self) -> str:
        return self.code.meaning[0].lower() + self.code.meaning[1:]


class Member(Strict):
    """An ONNX classifier. Its input is N x channels x size x size, as (grey / 255 - mean) / std."""

    name: str = Field(pattern=MEMBER_NAME)
    file: FileName
    architecture: str
    size: int = Field(ge=16, le=1024)
    mean: tuple[float, ...] = Field(default=(0,), min_length=1)
    std: tuple[Annotated[float, Field(gt=0)], ...] = Field(default=(1,), min_length=1)
    """One value for each channel, as is `mean`."""
    output: Literal["logit", "softmax", "probability"] = "logit"
    """What the first output holds: a logit a class, logits that compete, or probabilities."""
    index: int = Field(default=0, ge=0)
    """The finding's column in that output."""
    auxiliary: tuple[str, ...] = ()
    """What the columns after the first were trained on."""


class Gate(Strict):
    """An ONNX network whose output is above zero for an upright frontal chest."""

    file: FileName
    size: int


class Provenance(Strict):
    recipe: str
    seed: int
    credit: str = ""
    """Where the images and labels came from, and on what terms."""
    counts: Mapping[str, tuple[int, int, int]]
    """Images, patients and positive images in each split."""


class Manifest(Strict):
    format: int = FORMAT
    finding: Finding
    members: tuple[Member, ...] = Field(min_length=1)
    """The first is the base classifier. Its second output is its class activation map."""
    gate: Gate
    lungs: FileName | None = None
    devices: FileName | None = None
    """Segmenters, as `lungs` is. Without both there is no lung whiteness index."""
    controllers: FileName | None = None
    """The learned router, and what `atcxr ask` needs."""
    tuning: Tuning
    provenance: Provenance
    files: Mapping[FileName, str] = {}
    """The SHA-256 of every file that serving reads."""

    @model_validator(mode="after")
    def _tunes_its_members(self) -> Self:
        if sorted(member.name for member in self.members) != sorted(self.tuning.members):
            raise ValueError("the tuning is for other members")
        return self
