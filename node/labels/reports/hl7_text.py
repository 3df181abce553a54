"""An HL7 v2 message as segments of text, and its acknowledgement.

python-hl7 is not used here. It reads a hex escape as Latin-1 in any character set, loses the text
after a lone backslash, and repeats a formatting escape as often as the sender asks.
"""

import re
import uuid
from dataclasses import dataclass
from datetime import datetime

from pipeline.base.errors import DataError

_ENCODINGS = {
    "ASCII": "ascii",
    "UNICODE UTF-8": "utf-8",
    "UTF-8": "utf-8",
    "8859/1": "latin-1",
    **{f"8859/{part}": f"iso8859-{part}" for part in (*range(2, 10), 15)},
}
_HEADER = re.compile(r"MSH([^\w\s])((?:(?!\1)[^\w\s]){4,5})\1", re.ASCII)
_SEGMENT_NAME = "[A-Z][A-Z0-9]{2}"


class MessageError(DataError):
    """Its words hold nothing from the message. `code` is of HL7 table 0357."""

    def __init__(self, code: int, problem: str) -> None:
        super().__init__(problem)
        self.code = code


@dataclass(frozen=True, repr=False)
class Segment:
    fields: list[str]
    """By their numbers, after the name."""
    separators: str
    """Of fields, components and repetitions; the escape; and that of subcomponents."""
    encoding: str

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, number: int) -> str:
        return self.fields[number] if number < len(self.fields) else ""

    def repetitions(self, number: int) -> list[list[list[str]]]:
        """Each as components, and each of those as subcomponents."""
        _, component, repetition, _, subcomponent = list(self.separators)
        return [
            [list(map(self._value, c.split(subcomponent))) for c in each.split(component)]
            for each in self.raw(number).split(repetition, 50)
        ]

    def value(self, number: int, component: int = 1) -> str:
        components = self.repetitions(number)[0]
        return components[component - 1][0] if component <= len(components) else ""

    def text(self, number: int) -> str:
        """A repetition is a line. Text has no components, and senders often leave & unescaped."""
        return self._unescaped(self.raw(number).replace(self.separators[2], "\n"))

    def _value(self, raw: str) -> str:
        """Two quotation marks are HL7's null."""
        return "" if raw == '""' else self._unescaped(raw).replace("\0", "").strip()

    def _unescaped(self, raw: str) -> str:
        escape = re.escape(self.separators[3])
        known = r"[FSRETHN]|X(?:[0-9A-Fa-f]{2})+|\.[a-z]{2} ?[+-]?\d*|[CMZ][0-9A-Fa-f]{2,12}"
        return re.sub(f"{escape}({known}){escape}", lambda found: self._meaning(found[1]), raw)

    def _meaning(self, sequence: str) -> str:
        """HL7 v2.5.1, 2.7."""
        if sequence in ("F", "S", "R", "E", "T"):
            return self.separators["FSRET".index(sequence)]
        if sequence[0] == "X":
            return bytes.fromhex(sequence[1:]).decode(self.encoding, "replace")
        layout = {".br": "\n", ".ce": "\n", ".sp": "\n\n", ".sk": " ", ".in": " ", ".ti": " "}
        return layout.get(sequence[:3], "")


def header(block: bytes) -> Segment:
    """MSH, read before the character set is known. Latin-1 keeps each byte as it is."""
    line = re.split(rb"[\r\n]", block[:4096].lstrip(), maxsplit=1)[0].decode("latin-1")
    if not (found := _HEADER.match(line)) or len(set(marks := found[1] + found[2][:4])) < 5:
        raise MessageError(100, "the message does not start with an MSH segment")
    return Segment(["MSH", marks[0], *line.split(marks[0])[1:]], marks, "latin-1")


def segments(block: bytes, msh: Segment, usual_character_set: str) -> list[Segment]:
    """Those after MSH. A line break that a sender left in a text does not end its segment."""
    named = msh.value(18).upper() or usual_character_set
    if not (encoding := _ENCODINGS.get(named)):
        raise MessageError(103, f"MSH-18 is none of {', '.join(_ENCODINGS)}")
    try:
        text = block.decode(encoding).strip()
    except UnicodeDecodeError:
        remedy = "name its character set in MSH-18, or in reports.character_set"
        raise MessageError(102, f"the message is not {named}; {remedy}") from None
    field = msh.separators[0]
    lines = re.split(rf"[\r\n](?={_SEGMENT_NAME}(?:{re.escape(field)}))", text)
    return [Segment(line.rstrip().split(field), msh.separators, encoding) for line in lines[1:]]


def acknowledgement(msh: Segment | None, outcome: str, error: MessageError | None = None) -> bytes:
    """`outcome` is A, E or R: accepted, in error, or rejected for now."""
    msh = msh or header(b"MSH|^~\\&|")
    field, component = list(msh.separators[:2])
    commit = msh.value(15) in ("AL", "SU", "ER")  # HL7's enhanced mode
    words = re.sub(f"[{re.escape(msh.separators)}]", " ", str(error or ""))
    lines = [
        [
            *("MSH", msh.raw(2), msh.raw(5) or "ATCXR", msh.raw(6), msh.raw(3), msh.raw(4)),
            *(f"{datetime.now().astimezone():%Y%m%d%H%M%S%z}", ""),
            *(component.join(("ACK", "R01", "ACK")), uuid.uuid4().hex[:20]),
            *(msh.raw(11) or "P", msh.raw(12) or "2.5.1", *[""] * 5, msh.raw(18)),
        ],
        ["MSA", f"{'C' if commit else 'A'}{outcome}", msh.raw(10), words[:80]],
    ]
    if error:
        code = component.join((str(error.code), "", "HL70357"))
        lines.append(["ERR", "", "", code, "E", "", "", "", words])
    return "".join(f"{field.join(line).rstrip(field)}\r" for line in lines).encode("latin-1")
