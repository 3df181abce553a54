"""The vision-language model. It gets pixels with no header, and only ever suggests."""

import base64
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2

from pipeline.ingest.radiograph import Radiograph
from pipeline.language.text import Fault, ModelError, tame

if TYPE_CHECKING:
    from pipeline.language.client import Client

_REPLY = re.compile(r"===LINE===\s*([01])\s*\|\s*(\d*\.?\d+)\s*\|([^\r\n]*)\s*===END===")
_NO_TEXT = "Do not repeat any name, number or date that is written on the image."
_JUDGE = """This frontal chest radiograph is part of a research study. Judge whether it shows {finding}.
{no_text} Reply with exactly three lines:
===LINE===
LABEL|CONF|EXPLANATION
===END===
CONF is the probability of {finding}, from 0 to 1. LABEL is 1 if CONF is 0.5 or more, else 0.
EXPLANATION is one short sentence on what you see."""


@dataclass(frozen=True)
class Opinion:
    """The vision-language model's, or why there is none."""

    label: bool | None = None
    probability: float | None = None
    explanation: str = ""
    fault: Fault | None = None


@dataclass(frozen=True)
class Vlm:
    client: "Client"
    finding: str

    def opinion(self, radiograph: Radiograph) -> Opinion:
        try:
            text = self._ask(radiograph, _JUDGE.format(finding=self.finding, no_text=_NO_TEXT))
        except ModelError as error:
            return Opinion(fault=error.fault)
        if not (found := _REPLY.search(text)) or (probability := float(found[2])) > 1:
            return Opinion(fault=Fault.MALFORMED)
        if (label := found[1] == "1") != (probability >= 0.5):
            return Opinion(fault=Fault.WRONG_LABEL)
        return Opinion(label, probability, tame(found[3]))

    def answer(self, radiograph: Radiograph, question: str) -> str:
        """Raises ModelError."""
        prompt = (
            f"Answer this about the chest radiograph in one short sentence. {_NO_TEXT}\n{question}"
        )
        return tame(self._ask(radiograph, prompt))

    def _ask(self, radiograph: Radiograph, prompt: str) -> str:
        if radiograph.has_burned_in_text:
            raise ModelError(Fault.BURNED_IN)
        png = base64.b64encode(cv2.imencode(".png", radiograph.canvas)[1].tobytes()).decode()
        content = [
            {"type": "text", "text": prompt},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png}"}},
        ]
        return self.client.complete([{"role": "user", "content": content}], self.client.deadline())
