"""The files that a case leaves."""

import io
import json

from pydicom import Dataset, dcmwrite

from dicom_out.objects import build_objects, gets_image
from dicom_out.options import ResultOptions
from node.storage.spool import TRACE, object_file
from pipeline.base.verdict import Outcome
from pipeline.results.files import explanation_files, png
from pipeline.results.picture import result_picture
from pipeline.results.run import Run
from pipeline.results.trace import trace


def case_files(
    case: Run,
    header: Dataset | None,
    options: ResultOptions,
    predecessor: Dataset | None = None,
    *,
    always_picture: bool = False,
    for_browsing: bool = True,
) -> dict[str, bytes]:
    """Unless someone will browse them, pictures that neither the PACS nor the console shows are left out."""
    outcome = case.lead.outcome
    headline = options.prefix(outcome)
    files = {TRACE: json.dumps(trace(case, headline), indent=2).encode() + b"\n"}
    if outcome is Outcome.SKIPPED:
        return files
    picture = None
    if always_picture or gets_image(outcome, options):
        picture = result_picture(case, heat_map=options.heat_map, headline=headline)
        if for_browsing or header is None:
            files["result.png"] = png(picture)
    files |= explanation_files(case.explanation, suppressed=for_browsing)
    if header is not None:
        for kind, dataset in build_objects(case, header, picture, options, predecessor).items():
            dcmwrite(encoded := io.BytesIO(), dataset, enforce_file_format=True)
            files[object_file(kind)] = encoded.getvalue()
    return files
