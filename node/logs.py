"""Logging that no patient identifier can reach."""

import logging
import warnings

_OURS = ("node", "dicom_out", "pipeline")


def silence_libraries() -> None:
    """The DICOM libraries quote header values in their messages and warnings."""
    for name in ("pydicom", "pynetdicom", "highdicom", "pylibjpeg", "openjpeg"):
        logging.getLogger(name).handlers = [logging.NullHandler()]
        logging.getLogger(name).propagate = False
    warnings.filterwarnings("ignore", module="pydicom|pynetdicom|highdicom|PIL")


def configure_logging(level: int = logging.INFO) -> None:
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z"
    )
    for name in _OURS:
        logging.getLogger(name).setLevel(level)
    silence_libraries()
