"""The files that a case leaves, and the folders of the paper's workflow."""

import io
import json

from pydicom import Dataset, dcmwrite

from dicom_out.objects import build_objects, gets_image
from dicom_out.options import Kind, ResultOptions
from pipeline.errors import ImageError
from pipeline.explain.files import explanation_files, png
from pipeline.explain.picture import result_picture
from pipeline.ingest.sources import ImageLike, open_source
from pipeline.result import Case
from pipeline.trace import trace
from pipeline.verdict import Outcome

FOLDERS = {
    Outcome.POSITIVE: "positive",
    Outcome.NEGATIVE: "negative",
    Outcome.ABSTAIN: "Human_Intervention_Needed",
    Outcome.NOT_ASSESSED: "Human_Intervention_Needed",
    Outcome.SKIPPED: "skipped",
}
TRACE = "trace.json"


def object_file(kind: Kind | str) -> str:
    return f"{kind}.dcm"


def source_header(image: ImageLike) -> Dataset | None:
    """A fresh reading, in which the patient's attributes are still the bytes that were sent."""
    try:
        return open_source(image, header_only=True).header
    except ImageError:
        return None


def case_files(
    case: Case, header: Dataset | None, options: ResultOptions, *, always_picture: bool = False
) -> dict[str, bytes]:
    files = {TRACE: json.dumps(trace(case), indent=2).encode() + b"\n"}
    outcome = case.verdict.outcome
    if outcome is Outcome.SKIPPED:
        return files
    picture = None
    if always_picture or gets_image(outcome, options):
        picture = result_picture(case, heat_map=options.heat_map)
        files["result.png"] = png(picture)
    files |= explanation_files(case.findings.explanation)
    if header is not None:
        for kind, dataset in build_objects(case, header, picture, options).items():
            dcmwrite(encoded := io.BytesIO(), dataset, enforce_file_format=True)
            files[object_file(kind)] = encoded.getvalue()
    return files
