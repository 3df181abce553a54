"""Versioned JSON files. None of our formats can hold code."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pipeline.base.errors import BundleError
from pipeline.base.settings import explain

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 16 * 2**20


def read_stored(path: Path, model: type[M], what: str) -> M:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BundleError(f"{path}: is too large to be {what}")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise BundleError(f"{path}: cannot be read as {what}: {error.strerror}") from error
    except ValueError as error:
        raise BundleError(f"{path}: is not {what}, or is cut off: {error}") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise BundleError(f"{path}: is not {what}: it has no format number")
    if content["format"] > (known := model.model_fields["format"].default):
        raise BundleError(
            f"{path}: has format {content['format']}, and this version reads up to {known}; "
            "upgrade atcxr-node"
        )
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise BundleError(str(explain(error, model, path))) from error


def write_stored(path: Path, content: BaseModel, indent: int | None = 2) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content.model_dump_json(indent=indent).encode() + b"\n")
    partial.replace(path)
