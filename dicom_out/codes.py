"""The coded concepts in our objects."""

from pydicom.sr.coding import Code

from pipeline.base import product
from pipeline.base.verdict import Outcome
from pipeline.models.manifest import Concept

PRIVATE_SCHEME = product.CODING_SCHEME

REPORT_TITLE = Code("126000", "DCM", "Imaging Measurement Report")
CHEST_RADIOGRAPH = Code("399208008", "SCT", "Plain chest X-ray")
PROBABILITY = Code("122157", "DCM", "Probability")
COMMENT = Code("121106", "DCM", "Comment")
FOR_PHYSICIAN_REVIEW = Code("128201", "DCM", "For Physician Review")
OF_INTEREST = Code("113000", "DCM", "Of Interest")
SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
GRAD_CAM = Code("130403", "DCM", "Gradient-weighted class activation")
DEVICE = Code("121007", "DCM", "Device")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
NO_UNITS = Code("1", "UCUM", "no units")

PRESENT = Code("52101004", "SCT", "Present")
ABSENT = Code("272519000", "SCT", "Absent")
UNDETERMINED = Code("373068000", "SCT", "Undetermined")
SUCCEEDED = Code("111222", "DCM", "Succeeded")
FAILED = Code("111224", "DCM", "Failed")
NOT_ATTEMPTED = Code("111225", "DCM", "Not Attempted")

OUTCOME = Code("OUTCOME", PRIVATE_SCHEME, "Triage outcome")
CAUSE = Code("CAUSE", PRIVATE_SCHEME, "Reason for the outcome")
SUGGESTION = Code("SUGGESTION", PRIVATE_SCHEME, "Suggestion of an abstain")
ANALYSIS = Code("ANALYSIS", PRIVATE_SCHEME, "Status of the analysis")
DISTANCE = Code("DISTANCE", PRIVATE_SCHEME, "Radiomics distance from the reference")
DISTANCE_LIMIT = Code("DISTANCE_LIMIT", PRIVATE_SCHEME, "Out-of-distribution threshold")
LWI = Code("LWI", PRIVATE_SCHEME, "Lung whiteness index (experimental)")
STEPS = Code("STEPS", PRIVATE_SCHEME, "Steps taken")


def concept(coded: Concept) -> Code:
    return Code(coded.value, coded.scheme, coded.meaning)


def private(name: str) -> Code:
    """The code of an outcome or a cause. A Code Value holds 16 characters."""
    return Code(name.upper()[:16], PRIVATE_SCHEME, name.replace("_", " ").capitalize())


def presence(outcome: Outcome) -> Code:
    return {Outcome.POSITIVE: PRESENT, Outcome.NEGATIVE: ABSENT}.get(outcome, UNDETERMINED)
