"""A site's own wordings, added to those that label radiology reports."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationError

from pipeline.base.settings import Strict, explain, read_toml


def _phrase(text: str) -> str:
    if not any(c.isalpha() for c in text) or len(text) > 100:
        raise ValueError("a phrase has at least one word and at most 100 characters")
    if set(text) & set("*|\\[]{}^$"):
        raise ValueError(f"{text!r} looks like a pattern; write each wording out as plain words")
    return text


_Phrases = Annotated[tuple[Annotated[str, AfterValidator(_phrase)], ...], Field(max_length=1000)]


class ReportPhrases(Strict):
    """Whole words in any letter case. A site's phrase overrides the same built-in phrase."""

    edema: _Phrases = ()
    """Further names of pulmonary edema."""
    pneumothorax: _Phrases = ()
    """Further names of pneumothorax."""
    effusion: _Phrases = ()
    """Further names of pleural effusion."""
    cardiomegaly: _Phrases = ()
    """Further names of cardiomegaly."""
    consolidation: _Phrases = ()
    """Further names of consolidation."""
    negations: _Phrases = ()
    """Words that deny the findings after them, as "no sign of" does."""
    negations_after: _Phrases = ()
    """Words that deny the finding before them, as "is not seen" does."""
    hedges: _Phrases = ()
    """Words that leave the findings after them undecided, as "possible" does."""
    hedges_after: _Phrases = ()
    """Words that leave the finding before them undecided, as "is questioned" does."""
    exclusions: _Phrases = ()
    """Look-alikes that are no finding, as "pericardial effusion" is."""


def load_phrases(path: Path) -> ReportPhrases:
    try:
        return ReportPhrases.model_validate(read_toml(path))
    except ValidationError as error:
        raise explain(error, ReportPhrases, path) from error
