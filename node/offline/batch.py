"""Triage of files with no server."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dicom_out.options import ResultOptions
from node.delivery.folder import FOLDERS
from node.results.files import case_files
from node.storage.durable import write_folder
from pipeline.base.errors import describe
from pipeline.ingest.sources import find_files, source_header
from pipeline.results.run import Run
from pipeline.results.trace import summary

log = logging.getLogger(__name__)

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


def record(run: Run, file: Path, out: Path | None) -> dict[str, Any]:
    """A file's line of JSON. With `out`, its results are also written and listed there.

    Folders are named by case ID, because a file is often named after its patient.
    """
    line = {"file": str(file), **summary(run)}
    if out:
        folder = Path(FOLDERS[run.lead.outcome], run.id)
        write_folder(out / folder, _files(run, file))
        line["folder"] = folder.as_posix()
        with (out / INDEX).open("a", encoding="utf-8") as index:
            index.write(json.dumps(line | {"file": str(file.absolute())}) + "\n")
    return line


def _files(run: Run, file: Path) -> dict[str, bytes]:
    try:
        return case_files(run, source_header(file), ResultOptions(), always_picture=True)
    except Exception as error:  # one file's report must not stop the rest
        log.error("case %s has no DICOM objects: %s", run.id, describe(error))
        return case_files(run, None, ResultOptions(), always_picture=True)


def source_of(folder: Path) -> Path | None:
    """The image of a case's folder: a folder destination's copy, or the file that `--out` listed."""
    index = folder.absolute().parent.parent / INDEX
    lines = map(json.loads, index.read_text("utf-8").splitlines()) if index.exists() else ()
    listed = (Path(line["file"]) for line in lines if line["case_id"] == folder.absolute().name)
    return next(folder.glob("source.*"), None) or next(listed, None)
