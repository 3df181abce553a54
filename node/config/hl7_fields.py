"""Which header attributes go into which HL7 fields."""

import re
from collections.abc import Mapping

from pydicom.datadict import keyword_dict

from pipeline.base.settings import nearest

PLACEHOLDER = re.compile(r"\{(\w+)\}")
DEFAULT_FIELDS = {
    "MSH-3": "ATCXR",
    "MSH-11": "P",
    "MSH-12": "2.5.1",
    "PID-3": "{PatientID}^^^{IssuerOfPatientID}",
    "PID-5": "{PatientName}",
    "PID-7": "{PatientBirthDate}",
    "PID-8": "{PatientSex}",
    "OBR-3": "{AccessionNumber}",
    "OBR-18": "{AccessionNumber}",
}
_SETTABLE = re.compile(r"MSH-([3-6]|11|12)|(PID|PV1|ORC|OBR)-[1-5]?\d")
_FIXED = ("OBR-25", "PID-0", "PV1-0", "ORC-0", "OBR-0")  # the status is never final


def checked_fields(fields: Mapping[str, str]) -> dict[str, str]:
    for name, template in fields.items():
        if not _SETTABLE.fullmatch(name.upper()) or name.upper() in _FIXED:
            raise ValueError(
                f"{name!r} cannot be set; MSH-3 to MSH-6, MSH-11, MSH-12 and the fields of PID, "
                "PV1, ORC and OBR can, except OBR-25"
            )
        if "|" in template or not template.isprintable():
            raise ValueError(f"{name}: one field holds no | and no line break")
        for keyword in PLACEHOLDER.findall(template):
            if keyword not in keyword_dict:
                known = {known.lower(): known for known in keyword_dict}
                closest = known[nearest(keyword, known)]
                raise ValueError(
                    f'{name}: {keyword} is no DICOM keyword; the nearest is "{closest}"'
                )
    return {name.upper(): template for name, template in fields.items()}
