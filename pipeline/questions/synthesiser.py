"""The answer, from fixed sentences. It states what a tool returned, and nothing else.

It never says yes or no, so a question that is put in the negative cannot turn it around.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pipeline.base.verdict import Outcome, Verdict
from pipeline.models.manifest import Finding
from pipeline.questions.meaning import Meaning, Topic
from pipeline.questions.memory import Memory
from pipeline.results.captions import percent


@dataclass(frozen=True)
class Statement:
    text: str
    claims: Mapping[str, object]
    """The same as values. There are none in a "cannot tell"."""


def cannot_tell(why: str) -> Statement:
    return Statement(f"Cannot tell: {why[0].lower()}{why[1:].rstrip('.')}.", {})


def synthesise(meaning: Meaning, memory: Memory, finding: Finding) -> Statement:
    statements = list(_statements(meaning, memory, finding))
    return Statement(
        " ".join(dict.fromkeys(statement.text for statement in statements)),
        {name: value for statement in statements for name, value in statement.claims.items()},
    )


def draft_report(memory: Memory, finding: Finding) -> str:
    topics = frozenset({Topic.PRESENCE, Topic.PLACE, Topic.WHITENESS, Topic.OTHER_FINDING})
    if (lungs := memory.segmentation) and not lungs.problem and lungs.lwi is None:
        topics -= {Topic.WHITENESS}
    return synthesise(Meaning(topics, tuple(memory.other_findings or ())), memory, finding).text


def _statements(meaning: Meaning, memory: Memory, finding: Finding) -> Iterator[Statement]:
    topics, verdict = meaning.topics, memory.classification
    if Topic.PRESENCE in topics:
        yield _presence(memory, finding)
    if Topic.PLACE in topics and verdict and verdict.outcome is Outcome.POSITIVE:
        yield _place(memory)
    for topic in (Topic.WHITENESS, Topic.SIZE):
        if topic in topics:
            yield _lungs(memory, topic)
    for name in meaning.others:
        yield _other(memory, name)
    if Topic.REPORT in topics:
        claims = {"report": True, **_presence(memory, finding).claims}
        draft = f"Draft, of only what the tools cover. {memory.report}"
        yield Statement(draft, claims) if memory.report else cannot_tell("no report was drafted")
    if Topic.BEYOND in topics:
        yield _beyond(memory)


def _presence(memory: Memory, finding: Finding) -> Statement:
    if not (verdict := memory.classification):
        return cannot_tell("the classifier was not run")
    return _assessed(verdict, finding.label)


def _assessed(verdict: Verdict, label: str) -> Statement:
    if verdict.outcome is Outcome.ABSTAIN:
        return Statement(cannot_tell(verdict.reason).text, {f"{label} (suggestion)": verdict.label})
    return Statement(
        f"{verdict.reason} Its probability is {percent(verdict.probability or 0)}.",
        {label: verdict.label},
    )


def _place(memory: Memory) -> Statement:
    if memory.segmentation and memory.segmentation.problem:
        return Statement("Cannot tell where: the lungs could not be outlined.", {"side": None})
    if not (place := memory.grounding):
        return Statement("Cannot tell where: the heat map was not looked at.", {})
    if not place.side:
        return Statement(
            "Cannot tell where: the heat map lies mostly outside the lungs.", {"side": None}
        )
    where = "both lungs" if place.side == "both" else f"the patient's {place.side} lung"
    text = (
        f"What raised the score lies in {where}, most in the {place.zone} zone; "
        "that is no outline of disease."
    )
    return Statement(text, {"side": place.side, "zone": place.zone})


def _lungs(memory: Memory, topic: Topic) -> Statement:
    if not (lungs := memory.segmentation) or lungs.problem:
        return cannot_tell(lungs.problem or "" if lungs else "the lungs were not outlined")
    if topic is Topic.SIZE:
        text = f"The lungs cover {lungs.share:.0%} of the film; the patient's {lungs.larger} is larger."
        return Statement(text, {"share": lungs.share, "larger": lungs.larger})
    if lungs.lwi is None:
        return cannot_tell("the lung whiteness index is switched off at this site")
    text = (
        f"The lung whiteness index is {lungs.lwi:.2f} (experimental, and not comparable between films), "
        f"and the patient's {lungs.whiter} lung is the whiter."
    )
    return Statement(text, {"lwi": lungs.lwi, "whiter": lungs.whiter})


def _other(memory: Memory, name: str) -> Statement:
    words = "an AP projection" if name == "AP" else name.replace("_", " ").lower()
    if memory.other_findings is None:
        return cannot_tell("the classifiers of other findings were not run")
    if not (found := memory.other_findings.get(name)):
        return cannot_tell(f"no tool here is measured to be useful for {words}")
    if isinstance(found, Verdict):
        return _assessed(found, name)
    leaning = "suggest" if found.suggested else "do not suggest"
    return Statement(
        f"For the whole film, the networks {leaning} {words} (AUROC {found.auroc:.2f}).",
        {name: found.suggested},
    )


def _beyond(memory: Memory) -> Statement:
    if not (said := memory.vqa):
        return cannot_tell("no tool here answers that question")
    if said.fault:
        return cannot_tell(
            f"only the vision-language model might answer that, and it did not ({said.fault})"
        )
    return Statement(
        f'The vision-language model wrote, unchecked: "{said.words}"', {"vlm": said.words}
    )
