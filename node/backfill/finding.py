"""Asking a PACS for its chest series, by C-FIND."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydicom import Dataset
from pynetdicom.association import Association
from pynetdicom.status import STATUS_PENDING, code_to_category

from node.backfill.wanted import Wanted
from node.net.association import Scu
from node.net.entity import STUDY_ROOT_FIND
from node.net.trouble import UnreachableError
from pipeline.ingest.eligibility import check_header
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.ingest.header import header_text

_STUDY_KEYS = (
    "StudyInstanceUID",
    "AccessionNumber",
    "StudyDate",
    "StudyDescription",
    "ModalitiesInStudy",
)
_SERIES_KEYS = (
    *("SeriesInstanceUID", "Modality", "BodyPartExamined", "SeriesDescription", "ProtocolName"),
    "ManufacturerModelName",
)


@dataclass(frozen=True)
class Series:
    study_uid: str
    series_uid: str

    def identifier(self) -> Dataset:
        return _query(
            "SERIES", (), StudyInstanceUID=self.study_uid, SeriesInstanceUID=self.series_uid
        )


def chest_series(pacs: Scu, wanted: Wanted, rules: EligibilityRules) -> list[list[Series]]:
    """For each study, the series that may hold a frontal chest. Triage looks again at each image."""
    with pacs.association([STUDY_ROOT_FIND]) as association:
        query = _query("STUDY", _STUDY_KEYS, **{wanted.keyword: wanted.value})
        return [
            list(_series(association, pacs, study, rules))
            for study in _find(association, pacs, query)
            if header_text(study, wanted.keyword).casefold() == wanted.value.casefold()
        ]


def can_be_queried(pacs: Scu) -> bool:
    try:
        chest_series(pacs, Wanted("", "AccessionNumber", "ATCXR-CHECK"), EligibilityRules())
    except UnreachableError:
        return False
    return True


def _series(
    association: Association, pacs: Scu, study: Dataset, rules: EligibilityRules
) -> Iterator[Series]:
    modalities = set(header_text(study, "ModalitiesInStudy").upper().split())
    if modalities and modalities.isdisjoint(map(str.upper, rules.modalities)):
        return
    if not (study_uid := header_text(study, "StudyInstanceUID")):
        return
    query = _query("SERIES", _SERIES_KEYS, StudyInstanceUID=study_uid)
    for series in _find(association, pacs, query):
        series.StudyDescription = header_text(study, "StudyDescription")
        if (uid := header_text(series, "SeriesInstanceUID")) and not check_header(
            series, rules
        ).skip:
            yield Series(study_uid, uid)


def _query(level: str, asked: Sequence[str], **matched: str) -> Dataset:
    query = Dataset()
    if not "".join(matched.values()).isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in {
        "QueryRetrieveLevel": level,
        **dict.fromkeys(asked, ""),
        **matched,
    }.items():
        setattr(query, keyword, value)
    return query


def _find(association: Association, pacs: Scu, query: Dataset) -> list[Dataset]:
    established = association.is_established
    answers = list(association.send_c_find(query, STUDY_ROOT_FIND)) if established else []
    if (status := answers[-1][0].get("Status") if answers else None) != 0:
        how = (
            "does not answer our C-FIND"
            if status is None
            else f"ended our C-FIND with status {status:04X}"
        )
        raise UnreachableError(f"{pacs.name} {how}; allow our AE title to query and retrieve there")
    return [
        found
        for answer, found in answers
        if found and code_to_category(answer.Status) == STATUS_PENDING
    ]
