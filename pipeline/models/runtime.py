"""ONNX Runtime sessions."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from pipeline.errors import BundleError


class Network:
    def __init__(self, file: Path, threads: int = 1, inputs: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # its errors are raised too
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._file = file
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions have no common base
            raise BundleError(f"{file}: is not an ONNX model that can run: {error}") from error
        self._inputs = self._session.get_inputs()
        if len(self._inputs) != inputs:
            raise BundleError(f"{file}: has {len(self._inputs)} inputs, and must have {inputs}")

    @property
    def input_shape(self) -> tuple[int | None, ...]:
        return tuple(n if isinstance(n, int) else None for n in self._inputs[0].shape)

    def __call__(self, image: NDArray[Any], *others: NDArray[Any]) -> list[NDArray[np.float32]]:
        """Each output for one channels x height x width image. A CPU gains nothing from batches."""
        given = zip(self._inputs, (image, *others), strict=True)
        try:
            outputs = self._session.run(
                None, {i.name: array[None].astype(np.float32) for i, array in given}
            )
        except Exception as error:
            raise BundleError(
                f"{self._file.name}: failed on an input of {image.shape}: {error}"
            ) from error
        if not all(np.isfinite(output).all() for output in outputs):
            raise BundleError(f"{self._file.name}: gave an output that is not a number")
        return outputs  # type: ignore[no-any-return]
