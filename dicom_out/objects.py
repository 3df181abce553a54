"""Which objects a run gets."""

from dicom_out.options import ResultOptions
from pipeline.results.captions import suspected
from pipeline.results.run import Run


def gets_image(run: Run, options: ResultOptions) -> bool:
    return gets_note(run) or bool(suspected(run)) or options.image_for_every_outcome


def gets_note(run: Run) -> bool:
    return run.urgency.raises
