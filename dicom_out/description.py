"""The Series Description, whose start PACS rules match."""

from dicom_out.options import Kind, ResultOptions
from pipeline.base.verdict import Outcome
from pipeline.results import captions
from pipeline.results.run import Run

_LONGEST = 64  # VR LO


def prefix(run: Run, options: ResultOptions, finding: str | None = None) -> str:
    """The headline of a finding, by default the most urgent, in the site's words if it has any.

    The site's words for positive and negative are about the bundle's first finding alone.
    """
    finding = finding or run.lead_finding
    outcome = run.verdicts[finding].outcome
    if outcome is Outcome.ABSTAIN:
        applies = captions.needs_review(run, finding)
    else:
        applies = outcome is Outcome.NOT_ASSESSED or finding == run.setup.first.key
    return (options.prefix(outcome) if applies else None) or captions.headline(run, finding)


def series_description(run: Run, options: ResultOptions, kind: Kind) -> str:
    """Where edema is suspected beside something more urgent, each leads at least one series.

    Edema then leads the note, which every such run has.
    """
    leaders, first = [run.lead_finding], run.setup.first.key
    if first not in leaders and first in captions.suspected(run):
        leaders.insert(0 if kind is Kind.NOTE else 1, first)
    words, suffix = [prefix(run, options, finding) for finding in leaders], f" ({kind})"
    room = _LONGEST - len(suffix)
    return (both if len(both := ", ".join(words)) <= room else words[0][:room]) + suffix
