"""Triage of files with no server."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dicom_out.options import ResultOptions
from node.delivery.folder import FOLDERS
from node.results.files import case_files
from node.storage.durable import write_folder
from pipeline.ingest.sources import find_files, source_header
from pipeline.results.trace import summary
from pipeline.triage import Pipeline

INDEX = "index.jsonl"


def files_to_triage(paths: Sequence[Path], out: Path | None) -> list[Path]:
    """Results of an earlier run that lie inside an input folder are not inputs."""
    ours = {(out / name).resolve() for name in (*FOLDERS.values(), INDEX)} if out else set()
    ours -= {above for path in paths for above in (path.resolve(), *path.resolve().parents)}
    if out and not (out / INDEX).exists():
        ours = set()
    return [
        file
        for file in dict.fromkeys(find_files(paths))
        if not ours or ours.isdisjoint((file.resolve(), *file.resolve().parents))
    ]


def triage_file(
    pipeline: Pipeline, file: Path, out: Path | None, *, explain: bool
) -> dict[str, Any]:
    """Folders are named by case, because a file is often named after its patient."""
    case = pipeline.run_or_report(file, explain=explain)
    line = {"file": str(file), **summary(case)}
    if out:
        folder = Path(FOLDERS[case.lead.outcome], case.id)
        write_folder(
            out / folder,
            case_files(case, source_header(file), ResultOptions(), always_picture=True),
        )
        line["folder"] = folder.as_posix()
        with (out / INDEX).open("a", encoding="utf-8") as index:
            index.write(json.dumps(line | {"file": str(file.absolute())}) + "\n")
    return line


def source_of(folder: Path) -> Path | None:
    """The image of a case's folder: a folder destination's copy, or the file that `--out` listed."""
    index = folder.absolute().parent.parent / INDEX
    lines = map(json.loads, index.read_text("utf-8").splitlines()) if index.exists() else ()
    listed = (Path(line["file"]) for line in lines if line["case_id"] == folder.absolute().name)
    return next(folder.glob("source.*"), None) or next(listed, None)
