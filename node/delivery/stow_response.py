"""What a Store Instances Response (PS3.18 I.1) says about one instance."""

import json
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

_STORED, _FAILED, _OTHER_FAILURES = "00081199", "00081198", "0008119A"
_UID, _REASON = "00081155", "00081197"
_NO_REASON = 0xC000  # cannot understand


@dataclass(frozen=True)
class StowResponse:
    is_stored: bool
    failure: int | None
    """Its Failure Reason."""


def read_response(body: bytes, uid: str) -> StowResponse | None:
    """None if the body is no such response. Some servers send XML whatever we ask for."""
    try:
        is_xml = body.lstrip().startswith(b"<")
        answer = _from_xml(ElementTree.fromstring(body)) if is_xml else json.loads(body)
        if isinstance(answer, list):
            [answer] = answer
        failures = (*_values(answer, _FAILED), *_values(answer, _OTHER_FAILURES))
        # The request held one instance, so a failure that names none is about ours.
        ours = [item for item in failures if _uid(item) in (uid, "")]
        return StowResponse(
            is_stored=any(_uid(item) == uid for item in _values(answer, _STORED)),
            failure=int([*_values(ours[0], _REASON), _NO_REASON][0]) if ours else None,
        )
    except (ValueError, TypeError, AttributeError, RecursionError, ElementTree.ParseError):
        return None


def _values(dataset: Any, tag: str) -> list[Any]:
    return list(dataset.get(tag, {}).get("Value") or ())


def _uid(item: Any) -> str:
    return "".join(_values(item, _UID)).strip("\0 ")


def _from_xml(dataset: ElementTree.Element) -> dict[str, Any]:
    """The Native DICOM Model (PS3.19 A.1), in the shape of the JSON one."""
    return {
        attribute.get("tag", "").upper(): {
            "Value": [
                _from_xml(child) if child.tag.endswith("Item") else child.text or ""
                for child in attribute
            ]
        }
        for attribute in dataset
    }
