"""Which objects an outcome gets."""

import warnings

from pydicom import Dataset

from dicom_out.image import build_image
from dicom_out.note import build_note
from dicom_out.options import Kind, ResultOptions
from dicom_out.report import build_report
from dicom_out.series import Subject
from dicom_out.study import stand_in
from pipeline.base.verdict import Outcome
from pipeline.results.picture import Rgb
from pipeline.results.run import Run


def gets_image(outcome: Outcome, options: ResultOptions) -> bool:
    return outcome.raises_priority or options.image_for_every_outcome


def build_objects(
    case: Run,
    source: Dataset,
    picture: Rgb | None,
    options: ResultOptions,
    predecessor: Dataset | None = None,
) -> dict[Kind, Dataset]:
    outcome = case.lead.outcome
    if outcome is Outcome.SKIPPED:
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the source's values, which they quote
        subject = Subject(case, source, stand_in(source, case.id), options, predecessor)
        objects = {Kind.REPORT: build_report(subject)}
        if picture is not None and gets_image(outcome, options):
            objects[Kind.IMAGE] = build_image(subject, picture)
        if outcome.raises_priority:
            objects[Kind.NOTE] = build_note(subject)
    return objects
