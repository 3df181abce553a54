"""Labelled images, from NIH's label file or a site's own table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

from pipeline.base.errors import DataError
from pipeline.datasets.tables import Row, fold, read_table
from pipeline.ingest.sources import find_files

IMAGE_HEADINGS = ("image", "Image Index", "file", "file name", "image name", "image path", "path")
PATIENT_HEADINGS = ("patient", "Patient ID")
ACCESSION_HEADINGS = (
    "accession",
    "Accession Number",
    "accession no",
    "accession nr",
    "acc",
    "acc no",
)
REVIEW_HEADING = "review_sample"
BIASED_SAMPLE = (
    "Reviewed cases are a biased sample: readers mostly see the doubtful films, and see the node's "
    "answer first. Figures from them do not hold for all films."
)
_COLUMNS = {
    "label": ("label", "Finding Labels", "labels", "finding", "findings"),
    "patient": PATIENT_HEADINGS,
    "view": ("view", "View Position"),
    "sex": ("sex", "Patient Gender", "Patient Sex", "gender"),
    "age": ("age", "Patient Age"),
    "split": ("split",),
    "device": ("device", "Station Name"),
    "review": (REVIEW_HEADING,),
}
_YES = {"1", "true", "yes", "y", "positive", "pos", "present"}
_NO = {"0", "false", "no", "n", "negative", "neg", "absent"}
_NO_FINDING = {"nofinding", "nofindings", "normal", "none"}
_HEDGES = {
    *("maybe", "possible", "possibly", "probable", "probably", "likely", "unlikely", "suspected"),
    *("uncertain", "unsure", "unclear", "unknown", "equivocal", "indeterminate", "questionable"),
    *("notread", "unread", "seereport", "ja", "nein", "oui", "non", "si", "positiv", "negativ"),
    *("na", "nan", "null", "tbd", "pending", "missing", "unlabelled", "unlabeled"),
}
_IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|dcm|dicom)$")


@dataclass(frozen=True)
class Example:
    path: Path
    patient: str
    positive: bool
    findings: frozenset[str] | None = None
    """Folded names of all findings; None where the table says only yes or no."""
    view: str = ""
    sex: str = ""
    age: int | None = None
    split: str = ""
    device: str = ""
    study: str = ""
    """The same for all images of a study, if the label is the study's."""
    assessed: bool = True
    """False if a node found it unreadable, or no frontal chest."""
    reviewed: bool = False
    """The label is a reader's review of the node's answer."""


class ImageFolder:
    """Finds the file that a table names, whatever its subfolder, letter case or extension."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in find_files(folders):
            self._by_stem[_IMAGE_SUFFIX.sub("", path.name.casefold())].append(path)
        self._folders = {
            p.parent.name.casefold() for each in self._by_stem.values() for p in each
        } - {""}

    def find(self, row: Row) -> Path | None:
        name = PurePosixPath(row.cells["image"].replace("\\", "/").casefold())
        found = self._by_stem.get(_IMAGE_SUFFIX.sub("", name.name), [])
        # Exports reuse names such as IM1, so among several folders the table's must be the file's.
        if name.parent.name and len(self._folders) > 1:
            found = [path for path in found if path.parent.name.casefold() == name.parent.name]
        if len(found) > 1:
            found = [
                p for p in found if f"/{p.as_posix()}".casefold().endswith(f"/{name}")
            ] or found
        if len(found) > 1:
            raise DataError(
                f"{row.where}: {len(found)} files match {row.cells['image']!r}; "
                "give its subfolder and extension"
            )
        return found[0] if found else None


def read_labels(
    table: Path, images: Sequence[Path], finding: str, *, skip_missing: bool = False
) -> list[Example]:
    """The table's images in the order of their paths, so that row order changes no result."""
    rows = _labelled_rows(table, {"image": IMAGE_HEADINGS}, ("image", "label", "patient"))
    folder, named = ImageFolder(images), _lists_findings(rows, finding)
    examples: dict[Path, Example] = {}
    missing = []
    for row in rows:
        if (path := folder.find(row)) is None:
            missing.append(row)
            continue
        example = _example(row, path, finding, named)
        if examples.setdefault(path, example) != example:
            raise DataError(f"{row.where}: an earlier row says otherwise of the same image")
    if not examples or (missing and not skip_missing):
        raise DataError(
            f"{missing[0].where}: no file matches {missing[0].cells['image']!r} "
            f"({len(missing)} of {len(rows)} rows have none). Check the image folder, "
            "or pass --skip-missing to use only the images that are there"
        )
    return [examples[path] for path in sorted(examples)]


def read_study_labels(table: Path, finding: str) -> list[tuple[Row, Example]]:
    """Each row of a table of accession numbers, as an example that has no image yet."""
    rows = _labelled_rows(table, {"accession": ACCESSION_HEADINGS}, ("accession", "label"))
    named = _lists_findings(rows, finding)
    return [(row, _example(row, Path(), finding, named)) for row in rows]


def _labelled_rows(
    table: Path, key: Mapping[str, Sequence[str]], required: Sequence[str]
) -> list[Row]:
    rows = [
        row
        for row in read_table(table, {**key, **_COLUMNS}, required)
        if row.cells["label"] or not row.cells.get("review")  # a reader who could not tell
    ]
    if not rows:
        raise DataError(f"{table}: no review in it has a label")
    for row in rows:
        for column in required:
            if not row.cells[column]:
                raise DataError(f"{row.where}: the {column} is empty")
    return rows


def _lists_findings(rows: Sequence[Row], finding: str) -> bool:
    return any(fold(finding) in _names(row.cells["label"]) for row in rows)


def _names(label: str) -> frozenset[str]:
    return frozenset(fold(name) for name in re.split(r"[|,;]", label)) - {""}


def _example(row: Row, path: Path, finding: str, named: bool) -> Example:
    label = row.cells["label"]
    answer = _whole_number(label.casefold())
    findings = None
    if answer in _YES | _NO:
        positive = answer in _YES
    elif named and _is_a_list_of_findings(label):
        findings = _names(label) - _NO_FINDING
        positive = fold(finding) in findings
        _refuse_near_misses(row, findings, finding)
    else:
        raise DataError(
            f"{row.where}: the label {label!r} is unclear. Use 1 and 0, yes and no, or "
            f'finding names joined by "|" with "{finding}" among those of the positive rows'
        )
    age = re.fullmatch(r"(\d{1,3})(?:[.,]\d+)? ?(?:y|years?)?", row.cells.get("age", "").lower())
    return Example(
        path=path,
        patient=patient_key(row.cells.get("patient", "")),
        positive=positive,
        findings=findings,
        view=row.cells.get("view", "").upper(),
        sex=row.cells.get("sex", "")[:1].upper(),
        age=int(age[1]) if age else None,
        split=row.cells.get("split", ""),
        device=row.cells.get("device", ""),
        reviewed=bool(row.cells.get("review")),
    )


def _is_a_list_of_findings(label: str) -> bool:
    """Not "edema?", "-edema", "#VALUE!", a tick, or a yes or no in disguise."""
    parts = [part.strip() for part in re.split(r"[|,;]", label) if part.strip()]
    plain = all(re.fullmatch(r"[^\W\d_][\w ./-]*\w", part) for part in parts)
    return bool(parts) and plain and _names(label).isdisjoint(_HEDGES | _YES | _NO)


def _is_misspelt(word: str, other: str) -> bool:
    return abs(len(word) - len(other)) <= 1 and SequenceMatcher(None, word, other).ratio() > 0.66


def _refuse_near_misses(row: Row, findings: Iterable[str], finding: str) -> None:
    """ "Oedema" and "no edema" both hold the name, and guessing would mislabel one of them."""
    own = fold(finding)
    if any(name != own and (own in name or _is_misspelt(own, name)) for name in findings):
        raise DataError(
            f'{row.where}: does {row.cells["label"]!r} mean "{finding}" or not? '
            f'Write "{finding}", "No Finding", 1 or 0'
        )


def _whole_number(text: str) -> str:
    """A spreadsheet turns 007 into 7, and 1 into 1.0."""
    number = re.fullmatch(r"0*(\d+)(?:[.,]0{1,2})?", text)
    return number[1] if number else text


def patient_key(text: str) -> str:
    return _whole_number(text.casefold())


def auxiliary_truth(example: Example, name: str) -> bool | None:
    """Whether it has another finding, or with "AP" that view. None where the labels do not say."""
    if name == "AP":
        return {"AP": True, "PA": False}.get(example.view)
    return None if example.findings is None else fold(name) in example.findings


def tally(examples: Sequence[Example]) -> tuple[int, int, int]:
    """Images, patients and positive images."""
    return len(examples), len({e.patient for e in examples}), sum(e.positive for e in examples)


def caveat(examples: Iterable[Example]) -> str:
    """What must stand beside any figure from these."""
    return BIASED_SAMPLE if any(example.reviewed for example in examples) else ""
