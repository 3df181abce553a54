"""What triage concludes about one image."""

from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"
    ABSTAIN = "abstain"
    NOT_ASSESSED = "not_assessed"
    SKIPPED = "skipped"

    @property
    def raises_priority(self) -> bool:
        return self in (Outcome.POSITIVE, Outcome.ABSTAIN)


class Cause(StrEnum):
    """Why an image got its outcome. The reason says the same in words."""

    ACCEPTED = "accepted"
    # abstain
    UNSURE = "unsure"
    FAR_FROM_REFERENCE = "far_from_reference"
    VIEW_MISMATCH = "view_mismatch"
    # not assessed
    NOT_FRONTAL_CHEST = "not_frontal_chest"
    UNREADABLE = "unreadable"
    FAILED = "failed"
    # skipped
    NOT_A_RADIOGRAPH = "not_a_radiograph"
    AI_RESULT = "ai_result"
    RAW = "raw"
    COMPANION = "companion"
    OTHER_BODY_PART = "other_body_part"
    OTHER_VIEW = "other_view"
    CHILD = "child"
    OLD_FILM = "old_film"
    OTHER_SENDER = "other_sender"
    REPEAT = "repeat"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    cause: Cause
    reason: str
    label: bool | None = None
    """For an abstain, this is a suggestion."""
    probability: float | None = None
    """From the last and strongest evidence."""
    decided_by: str = "intake"
