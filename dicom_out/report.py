"""The Structured Report: TID 1500, with a TID 1501 measurement group for each finding."""

from datetime import timedelta

from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from dicom_out import codes
from dicom_out.description import prefix
from dicom_out.options import Kind
from dicom_out.series import Subject, as_ascii, finish, observer, says_ap, series_arguments
from pipeline.base import product
from pipeline.base.change import Change
from pipeline.base.verdict import Cause, Outcome, Verdict
from pipeline.ingest.header import taken_at
from pipeline.models.manifest import Finding
from pipeline.results import captions
from pipeline.results.run import Run

_CONTAINS = sr.RelationshipTypeValues.CONTAINS
_CHANGES = {Change.NEW: codes.NEW, Change.KNOWN: codes.KNOWN, Change.NO_PRIOR: codes.NO_PRIOR}


def build_report(subject: Subject) -> Dataset:
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=observer()),
        procedure_reported=codes.CHEST_RADIOGRAPH,
        imaging_measurements=[_group(subject, each) for each in _findings(subject.run)],
        title=codes.REPORT_TITLE,
    )
    root = content[0]
    for item in (_image_library(subject.stand_in), _summary(subject)):
        root.ContentSequence.insert(len(root.ContentSequence) - 1, item)  # before the groups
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


def _container(name: Code, *items: sr.ContentItem) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(name, relationship_type=_CONTAINS)
    container.ContentSequence = sr.ContentSequence(items)
    return container


def _image_library(image: Dataset) -> sr.ContainerContentItem:
    """TID 1600 without descriptors: highdicom's own needs attributes that modalities omit."""
    entry = sr.ImageContentItem(
        codes.SOURCE, image.SOPClassUID, image.SOPInstanceUID, relationship_type=_CONTAINS
    )
    return _container(codes.IMAGE_LIBRARY, _container(codes.IMAGE_LIBRARY_GROUP, entry))


def _summary(subject: Subject) -> sr.ContainerContentItem:
    """The groups keep one order for programs, so this tells a person the most urgent first."""
    urgency = codes.private(subject.run.urgency)
    items: list[sr.ContentItem] = [sr.CodeContentItem(codes.URGENCY, urgency, _CONTAINS)]
    if len(_findings(subject.run)) > 1:
        items.append(sr.TextContentItem(codes.SUMMARY, subject.headed_text, _CONTAINS))
    return _container(codes.QUALITATIVE_EVALUATIONS, *items)


def _findings(run: Run) -> list[Finding]:
    """The first group is always the bundle's first finding's, even where the site left it out."""
    first = run.setup.first
    return [first, *(each.finding for key, each in run.setup.findings.items() if key != first.key)]


def _group(subject: Subject, finding: Finding) -> sr.MeasurementsAndQualitativeEvaluations:
    run, setup, image, key = subject.run, subject.run.setup, subject.stand_in, finding.key
    is_first = key == setup.first.key
    verdict = run.first_verdict if is_first else run.verdicts[key]
    parameters = [f"bundle {setup.bundle}", f"router {setup.router}", f"mode {setup.mode}"]
    evaluations = _evaluations(finding, verdict, assessed=key in run.assessments)
    if compared := run.comparisons.get(key):
        evaluations.append((codes.CHANGE, _CHANGES[compared.change]))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            subject.uid("tracking", key), f"case {run.id}" + ("" if is_first else f" {key}")
        ),
        finding_type=codes.concept(finding.code),
        finding_sites=[sr.FindingSite(codes.concept(finding.site))],
        algorithm_id=sr.AlgorithmIdentification(product.NAME, product.VERSION, parameters),
        measurements=_measurements(run, key, verdict),
        qualitative_evaluations=[sr.QualitativeEvaluation(*pair) for pair in evaluations],
        source_images=[sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)],
    )
    texts = [(codes.COMMENT, _comment(subject, key, verdict))]
    if assessment := run.assessments.get(key):
        steps = ["classifier", *(step.action for step in assessment.decision.steps)]
        texts.append((codes.STEPS, ", ".join(steps)))
    for name, text in texts:
        group[0].ContentSequence.append(sr.TextContentItem(name, as_ascii(text), _CONTAINS))
    if compared and compared.prior and (taken := taken_at(subject.source)):
        day = (taken - timedelta(seconds=compared.prior.age_seconds)).date()
        group[0].ContentSequence.append(sr.DateContentItem(codes.PRIOR_DATE, day, _CONTAINS))
    return group


def _comment(subject: Subject, key: str, verdict: Verdict) -> str:
    run = subject.run
    if len(_findings(run)) == 1:
        return subject.headed_text
    if key not in run.setup.findings:
        return verdict.reason
    words = captions.finding_paragraph(run, key, ap=says_ap(subject.source))
    return f"{prefix(run, subject.options, key)}. {words}"


def _measurements(run: Run, key: str, verdict: Verdict) -> list[sr.Measurement]:
    values = [(codes.PROBABILITY, verdict.probability, codes.NO_UNITS)]
    if run.signals and key == run.setup.first.key:  # what is measured once for the whole image
        values += [
            (codes.DISTANCE, run.signals.distance, codes.NO_UNITS),
            (codes.DISTANCE_LIMIT, run.setup.distance_threshold, codes.NO_UNITS),
            (codes.LWI, run.explanation.lwi, codes.NO_UNITS),
        ]
    if key == captions.CARDIOMEGALY:
        values.append((codes.CTR, run.ctr, codes.RATIO))
    if (compared := run.comparisons.get(key)) and compared.prior:
        values.append((codes.PRIOR_PROBABILITY, compared.prior.probability, codes.NO_UNITS))
    return [
        sr.Measurement(name, round(value, 4), unit)
        for name, value, unit in values
        if value is not None
    ]


def _evaluations(finding: Finding, verdict: Verdict, *, assessed: bool) -> list[tuple[Code, Code]]:
    failed = verdict.cause in (Cause.UNREADABLE, Cause.FAILED)
    status = codes.FAILED if failed else codes.SUCCEEDED if assessed else codes.NOT_ATTEMPTED
    pairs = [
        (codes.concept(finding.code), codes.suspicion(verdict.outcome)),
        (codes.OUTCOME, codes.private(verdict.outcome)),
        (codes.CAUSE, codes.private(verdict.cause)),
        (codes.ANALYSIS, status),
    ]
    if verdict.outcome is Outcome.ABSTAIN and verdict.label is not None:
        pairs.append((codes.SUGGESTION, codes.SUSPECTED if verdict.label else codes.NOT_FLAGGED))
    return pairs
