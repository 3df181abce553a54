"""The LLM router: a chat model picks each step. It is sent numbers, and nothing else of the case."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from pipeline.language.text import Fault, ModelError, tame
from pipeline.models.tuning import Mode, Thresholds
from pipeline.routing import guardrail
from pipeline.routing.evidence import Action, Choice, Distribution, Evidence, Move

if TYPE_CHECKING:
    from pipeline.language.client import Client

_OFFERED = (Action.ACCEPT, Action.TTA, Action.COMMITTEE, Action.VLM)
_LABELS = dict.fromkeys(("positive", "yes", "true", "1"), True) | dict.fromkeys(
    ("negative", "no", "false", "0"), False
)
_INSTRUCTIONS = """You choose the next step in the triage of one chest radiograph. You get its state as JSON.
Steps:
- accept: end with the label in label_if_accepted.
- tta: cheap. Reruns the classifier on slightly changed copies, to see whether it is stable.
- moe: dearer. A committee of networks votes.
- vlm: dearest. A vision model suggests a label, and the case then goes to a person.
Choose only from allowed_actions. Accept when the evidence is clear, and otherwise take the cheapest \
step that could settle it. In sensitive mode be slow to accept a negative; in conservative mode, any label.
Reply with one JSON object and nothing else, with the keys next_tool (the step), reason (one short \
sentence), stop (true only for accept), final_label ("positive" or "negative" for accept, else null) \
and decided_by (the evidence that decided, or null)."""


class _Reply(BaseModel):
    next_tool: str
    reason: str = ""
    stop: bool | None = None
    final_label: str | bool | int | None = None
    decided_by: str | None = None


@dataclass
class LlmRouter:
    """For one case."""

    client: "Client"
    thresholds: Thresholds
    mode: Mode
    distance: float
    distance_threshold: float
    use_schema: bool = True
    spent_seconds: float = 0

    def __call__(self, evidence: Evidence, allowed: Sequence[Move]) -> Choice:
        offered = [action.value for action in _OFFERED if action in allowed]
        if len(offered) < 2:
            return Choice(
                offered[0] if offered else Action.ABSTAIN, reason="No other step is left."
            )
        support = guardrail.acceptable(evidence, self.thresholds)
        label = support.label if support else None
        messages = [
            {"role": "system", "content": _INSTRUCTIONS},
            {"role": "user", "content": json.dumps(self._state(evidence, offered, label))},
        ]
        started = self.client.clock()
        try:
            deadline = self.client.deadline() - self.spent_seconds
            reply = _parse(
                self.client.complete(
                    messages, deadline, _schema(offered) if self.use_schema else None
                )
            )
        except ModelError as error:
            return Choice(None, fault=error.fault)
        finally:
            self.spent_seconds += self.client.clock() - started
        move = tame(reply.next_tool).lower()[:40]
        wrong = move == Action.ACCEPT and label is not None and reply.final_label is not None
        wrong = wrong and _LABELS.get(str(reply.final_label).strip().lower()) is not label
        # The guardrail allows more than the paper's steps, and this model is offered only those.
        unoffered = move in allowed and move not in offered
        fault = Fault.WRONG_LABEL if wrong else Fault.FORBIDDEN if unoffered else None
        return Choice(move, reason=tame(reply.reason), fault=fault)

    def _state(self, evidence: Evidence, offered: list[str], label: bool | None) -> dict[str, Any]:
        tta, poll, limits = evidence.tta, evidence.committee, self.thresholds
        return {
            "p": round(evidence.probability, 4),
            "distance": round(self.distance, 2),
            "distance_threshold": round(self.distance_threshold, 2),
            "in_domain": evidence.distribution is Distribution.IN_DISTRIBUTION,
            "tta_mean": round(tta.mean, 4) if tta else None,
            "tta_sigma": round(tta.spread, 4) if tta else None,
            "committee_p": round(poll.pooled, 4) if poll else None,
            "committee_agreement": max(map(poll.agreement, (True, False))) if poll else None,
            "tools_run": [
                name for name, ran in ((Action.TTA, tta), (Action.COMMITTEE, poll)) if ran
            ],
            "policy": {
                "mode": self.mode,
                "negative_below": round(limits.base.negative_below, 4),
                "positive_above": round(limits.base.positive_above, 4),
                "tta_max_sigma": round(limits.tta_max_spread, 4),
                "min_agreement": limits.min_agreement,
            },
            "label_if_accepted": None if label is None else "positive" if label else "negative",
            "allowed_actions": offered,
        }


def _schema(offered: list[str]) -> dict[str, Any]:
    properties = {
        "next_tool": {"type": "string", "enum": offered},
        "reason": {"type": "string", "maxLength": 160},
        "stop": {"type": "boolean"},
        "final_label": {"type": ["string", "null"], "enum": ["positive", "negative", None]},
        "decided_by": {"type": ["string", "null"], "enum": ["classifier", "tta", "moe", None]},
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _parse(text: str) -> _Reply:
    """A model with no schema often wraps its object in a sentence or a code fence."""
    try:
        return _Reply.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError as error:
        raise ModelError(Fault.MALFORMED) from error
