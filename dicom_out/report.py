"""The Structured Report: TID 1500, with one TID 1501 measurement group."""

from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from dicom_out import codes
from dicom_out.options import Kind
from dicom_out.series import Subject, finish, observer, series_arguments
from pipeline.base import product
from pipeline.base.verdict import Cause, Outcome
from pipeline.results.run import Run

_CONTAINS = sr.RelationshipTypeValues.CONTAINS


def build_report(subject: Subject) -> Dataset:
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=observer()),
        procedure_reported=codes.CHEST_RADIOGRAPH,
        imaging_measurements=[_group(subject)],
        title=codes.REPORT_TITLE,
    )
    root = content[0]
    root.ContentSequence.insert(len(root.ContentSequence) - 1, _image_library(subject.stand_in))
    document = sr.EnhancedSR if subject.options.report_class == "enhanced" else sr.ComprehensiveSR
    report = document(
        evidence=[subject.stand_in],
        content=root,
        is_complete=True,
        is_verified=False,
        previous_versions=[subject.predecessor] if subject.predecessor else None,
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        **series_arguments(subject, Kind.REPORT),
    )
    return finish(report, subject)


def _image_library(image: Dataset) -> sr.ContainerContentItem:
    """TID 1600 without descriptors: highdicom's own needs attributes that modalities omit."""
    entry = sr.ImageContentItem(
        Code("260753009", "SCT", "Source"),
        image.SOPClassUID,
        image.SOPInstanceUID,
        relationship_type=_CONTAINS,
    )
    group = sr.ContainerContentItem(
        Code("126200", "DCM", "Image Library Group"), relationship_type=_CONTAINS
    )
    group.ContentSequence = sr.ContentSequence([entry])
    library = sr.ContainerContentItem(
        Code("111028", "DCM", "Image Library"), relationship_type=_CONTAINS
    )
    library.ContentSequence = sr.ContentSequence([group])
    return library


def _group(subject: Subject) -> sr.MeasurementsAndQualitativeEvaluations:
    case, setup = subject.run, subject.run.setup
    parameters = [f"bundle {setup.bundle}", f"router {setup.router}", f"mode {setup.mode}"]
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            subject.uid("tracking", case.ranked[0]), f"case {case.id}"
        ),
        finding_type=codes.concept(setup.findings[case.ranked[0]].finding.code),
        finding_sites=[sr.FindingSite(codes.concept(setup.findings[case.ranked[0]].finding.site))],
        algorithm_id=sr.AlgorithmIdentification(product.NAME, product.VERSION, parameters),
        measurements=_measurements(case),
        qualitative_evaluations=[sr.QualitativeEvaluation(*pair) for pair in _evaluations(case)],
        source_images=[
            sr.SourceImageForMeasurementGroup(
                subject.stand_in.SOPClassUID, subject.stand_in.SOPInstanceUID
            )
        ],
    )
    texts = {codes.COMMENT: subject.headed_text}
    if made := case.assessments.get(case.ranked[0]):
        steps = ["classifier", *(step.action for step in made.decision.steps)]
        texts[codes.STEPS] = ", ".join(steps)
    for name, text in texts.items():
        # The report has its source's character set, and only ASCII is in all of them.
        ascii_text = text.encode("ascii", "replace").decode()
        group[0].ContentSequence.append(sr.TextContentItem(name, ascii_text, _CONTAINS))
    return group


def _measurements(case: Run) -> list[sr.Measurement]:
    signals = case.signals
    values = {
        codes.PROBABILITY: case.lead.probability,
        codes.DISTANCE: signals.distance if signals else None,
        codes.DISTANCE_LIMIT: case.setup.distance_threshold if signals else None,
        codes.LWI: case.explanation.lwi,
    }
    return [
        sr.Measurement(name, round(value, 4), codes.NO_UNITS)
        for name, value in values.items()
        if value is not None
    ]


def _evaluations(case: Run) -> list[tuple[Code, Code]]:
    verdict = case.lead
    failed = verdict.cause in (Cause.UNREADABLE, Cause.FAILED)
    status = (
        codes.FAILED if failed else codes.SUCCEEDED if case.assessments else codes.NOT_ATTEMPTED
    )
    pairs = [
        (
            codes.concept(case.setup.findings[case.ranked[0]].finding.code),
            codes.presence(verdict.outcome),
        ),
        (codes.OUTCOME, codes.private(verdict.outcome)),
        (codes.CAUSE, codes.private(verdict.cause)),
        (codes.ANALYSIS, status),
    ]
    if verdict.outcome is Outcome.ABSTAIN and verdict.label is not None:
        pairs.append((codes.SUGGESTION, codes.PRESENT if verdict.label else codes.ABSENT))
    return pairs
