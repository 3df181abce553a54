"""The sentences that every kind of result shares."""

from pipeline import product
from pipeline.result import Case
from pipeline.verdict import Outcome

UNCALIBRATED = "The node is not calibrated for this site."


def headline(case: Case) -> str:
    finding = case.setup.finding.label.upper()
    return {
        Outcome.POSITIVE: f"AI {finding} SUSPECTED",
        Outcome.ABSTAIN: "AI REVIEW NEEDED",
        Outcome.NEGATIVE: f"AI {finding} NOT FLAGGED",
        Outcome.NOT_ASSESSED: "AI NOT ASSESSED",
        Outcome.SKIPPED: "AI SKIPPED",
    }[case.verdict.outcome]


def probability_line(case: Case) -> str | None:
    """A probability of 30% reads as "no" unless the usual rate stands beside it."""
    probability = case.verdict.probability
    if probability is None:
        return None
    shown = (
        "under 1%"
        if probability < 0.01
        else "over 99%"
        if probability > 0.99
        else f"{probability:.0%}"
    )
    return f"Probability {shown} (average film at calibration: {case.setup.prevalence:.0%})."


def lwi_line(case: Case) -> str | None:
    if (lwi := case.findings.explanation.lwi) is None:
        return None
    return f"Lung whiteness index {lwi:.2f}: experimental, and not comparable between films."


def vlm_line(case: Case) -> str | None:
    if not (opinion := case.findings.decision and case.findings.decision.evidence.vlm):
        return None
    if opinion.fault:
        return f"The vision-language model gave no suggestion: {opinion.fault}."
    return (
        f'The vision-language model wrote, unchecked: "{opinion.explanation}"'
        if opinion.explanation
        else None
    )


def notes(case: Case) -> list[str]:
    """The small print."""
    return [
        *filter(None, [vlm_line(case), lwi_line(case)]),
        *case.findings.explanation.missing,
        limits(case),
    ]


def limits(case: Case) -> str:
    scope = f"Covers {case.setup.finding.name} only. A radiologist must still read this film."
    return scope if case.setup.site_calibrated else f"{scope} {UNCALIBRATED}"


def paragraph(case: Case) -> str:
    parts = (case.verdict.reason, probability_line(case), *notes(case), product.RESEARCH_USE)
    return " ".join(filter(None, parts))
