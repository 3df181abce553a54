"""The sentences that every kind of result shares."""

from pipeline.base import product
from pipeline.base.verdict import Outcome
from pipeline.results.run import Run

UNCALIBRATED = "The node is not calibrated for this site."


def suspected(run: Run) -> list[str]:
    """The positive findings, the most urgent first."""
    return [key for key in run.ranked if run.verdicts[key].outcome is Outcome.POSITIVE]


def needs_review(run: Run, key: str) -> bool:
    """An abstain on a routine finding raises nothing."""
    raises = run.setup.findings[key].urgency.raises or not run.assessments
    return raises and run.verdicts[key].outcome is Outcome.ABSTAIN


def headline(run: Run, key: str | None = None) -> str:
    key = key or run.ranked[0]
    finding = run.setup.findings[key].finding.label.upper()
    return {
        Outcome.POSITIVE: f"AI {finding} SUSPECTED",
        Outcome.ABSTAIN: "AI REVIEW NEEDED"
        if needs_review(run, key)
        else f"AI {finding} UNDETERMINED",
        Outcome.NEGATIVE: f"AI {finding} NOT FLAGGED",
        Outcome.NOT_ASSESSED: "AI NOT ASSESSED",
        Outcome.SKIPPED: "AI SKIPPED",
    }[run.verdicts[key].outcome]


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


def paragraph(case: Run, view: str = "") -> str:
    parts = (case.lead.reason, probability_line(case), *notes(case), product.RESEARCH_USE)
    return " ".join(filter(None, parts))
