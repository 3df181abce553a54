"""C-FIND at an archive that may limit its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydicom import Dataset
from pynetdicom.association import Association
from pynetdicom.status import STATUS_PENDING, code_to_category

from node.net.entity import STUDY_ROOT_FIND
from node.net.trouble import UnreachableError
from pipeline.ingest.header import header_text

_CANCELLED = 0xFE00  # we never cancel. Orthanc says this at its limit
_OUT_OF_RESOURCES = 0xA7
_DAY_SECONDS = 86400
_ROUND = 50  # an answer of a multiple of this may have been cut short without a word
_MOST_DEAD_ENDS = 3


@dataclass
class Answer:
    found: list[Dataset] = field(default_factory=list)
    cut_short: str | None = None
    """Says so, if the archive's result limit has kept something back."""


def identifier(level: str, asked: Sequence[str] = (), **matched: str) -> Dataset:
    query = Dataset()
    if not "".join(matched.values()).isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    values = {"QueryRetrieveLevel": level, **dict.fromkeys(asked, ""), **matched}
    for keyword, value in values.items():
        setattr(query, keyword, value)
    return query


@dataclass(frozen=True)
class Finder:
    association: Association
    name: str

    def find(self, level: str, asked: Sequence[str] = (), **matched: str) -> Answer:
        query, established = identifier(level, asked, **matched), self.association.is_established
        answers = list(self.association.send_c_find(query, STUDY_ROOT_FIND)) if established else []
        remedy = "allow our AE title to query and retrieve there"
        if (status := answers[-1][0].get("Status") if answers else None) is None:
            raise UnreachableError(f"{self.name} does not answer our C-FIND; {remedy}")
        found = [
            match
            for answer, match in answers
            if match and code_to_category(answer.Status) == STATUS_PENDING
        ]
        if not status:
            return Answer(found)
        # An archive that has given matches has not refused us.
        if not (found or status == _CANCELLED or status >> 8 == _OUT_OF_RESOURCES):
            raise UnreachableError(
                f"{self.name} ended our C-FIND with status {status:04X}; {remedy}"
            )
        return Answer(
            found,
            f"{self.name} stopped at its result limit, after {len(found)} matches (status "
            f"{status:04X}); raise its limit on C-FIND results",
        )

    def studies_of_day(self, day: str, modalities: Sequence[str], asked: Sequence[str]) -> Answer:
        """One modality at a time, since not every archive matches on a list (PS3.4 C.2.2.3)."""
        studies: dict[str, Dataset] = {}
        cut_short = None
        for modality in modalities or ("",):
            answer = self._in_halves(asked, StudyDate=day, ModalitiesInStudy=modality)
            studies |= {header_text(study, "StudyInstanceUID"): study for study in answer.found}
            cut_short = cut_short or answer.cut_short
        return Answer(list(studies.values()), cut_short)

    def _in_halves(self, asked: Sequence[str], **matched: str) -> Answer:
        """Halve the time range for as long as the answer is cut short, or may be."""
        whole, ranges, dead_ends = Answer(), [(0, _DAY_SECONDS)], 0
        while ranges and dead_ends < _MOST_DEAD_ENDS:
            start, end = ranges.pop()
            answer = self.find("STUDY", asked, StudyTime=_time_range(start, end), **matched)
            whole.found += answer.found
            if not (answer.cut_short or (answer.found and len(answer.found) % _ROUND == 0)):
                continue
            if end - start > 1:
                middle = (start + end) // 2
                ranges += [(middle, end), (start, middle)]
            else:  # they all have one time, or the archive does not match on it
                dead_ends += 1
                whole.cut_short = whole.cut_short or answer.cut_short
        return whole


def _time_range(start: int, end: int) -> str:
    """Neighbours share their bound, so that no fraction of a second falls between them."""
    first, last = (
        f"{s // 3600:02}{s // 60 % 60:02}{s % 60:02}" if 0 < s < _DAY_SECONDS else ""
        for s in (start, end)
    )
    return f"{first}-{last}" if first or last else ""
