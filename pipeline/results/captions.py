"""The sentences that every kind of result shares."""

from pipeline.base import product
from pipeline.base.verdict import Outcome
from pipeline.results.run import Run

UNCALIBRATED = "The node is not calibrated for this site."


def headline(case: Run) -> str:
    finding = case.setup.findings[case.ranked[0]].finding.label.upper()
    return {
        Outcome.POSITIVE: f"AI {finding} SUSPECTED",
        Outcome.ABSTAIN: "AI REVIEW NEEDED",
        Outcome.NEGATIVE: f"AI {finding} NOT FLAGGED",
        Outcome.NOT_ASSESSED: "AI NOT ASSESSED",
        Outcome.SKIPPED: "AI SKIPPED",
    }[case.lead.outcome]


def probability_line(case: Run) -> str | None:
    """A probability of 30% reads as "no" unless the usual rate stands beside it."""
    probability = case.lead.probability
    if probability is None:
        return None
    shown = (
        "under 1%"
        if probability < 0.01
        else "over 99%"
        if probability > 0.99
        else f"{probability:.0%}"
    )
    return f"Probability {shown} (average film at calibration: {case.setup.findings[case.ranked[0]].prevalence:.0%})."


def lwi_line(case: Run) -> str | None:
    if (lwi := case.explanation.lwi) is None:
        return None
    return f"Lung whiteness index {lwi:.2f}: experimental, and not comparable between films."


def vlm_line(case: Run) -> str | None:
    if not (
        opinion := (made := case.assessments.get(case.ranked[0])) and made.decision.evidence.vlm
    ):
        return None
    if opinion.fault:
        return f"The vision-language model gave no suggestion: {opinion.fault}."
    return (
        f'The vision-language model wrote, unchecked: "{opinion.explanation}"'
        if opinion.explanation
        else None
    )


def notes(case: Run) -> list[str]:
    """The small print."""
    return [
        *filter(None, [vlm_line(case), lwi_line(case)]),
        *case.explanation.missing,
        limits(case),
    ]


def limits(case: Run) -> str:
    scope = f"Covers {case.setup.findings[case.ranked[0]].finding.name} only. A radiologist must still read this film."
    return scope if case.setup.site_calibrated else f"{scope} {UNCALIBRATED}"


def paragraph(case: Run) -> str:
    parts = (case.lead.reason, probability_line(case), *notes(case), product.RESEARCH_USE)
    return " ".join(filter(None, parts))
