"""Training the controller of `atcxr ask`.

It chooses by which kinds of thing were asked and which kinds of result came back, so it learns
from every combination of those and needs no images. A path is right if it answers as calling
every tool would.
"""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import replace

from pipeline.base.verdict import Cause, Outcome, Verdict
from pipeline.models.controllers import Policy
from pipeline.models.manifest import Finding
from pipeline.questions import graph
from pipeline.questions.meaning import Meaning, Topic
from pipeline.questions.memory import CONTAINERS, Lungs, Memory, OtherFinding, Place, VlmAnswer
from pipeline.questions.synthesiser import synthesise
from pipeline.training.problems import Ending, State, explore, tabulate
from pipeline.training.three_stages import train_policy

_LOCAL_COST, _VLM_COST = 0.15, 0.25
_ALONE: list[Topic] = [topic for topic in Topic if topic is not Topic.PLACE]
_COMBINATIONS: list[set[Topic]] = [
    *({topic} for topic in _ALONE),
    *({Topic.PRESENCE}, {Topic.PRESENCE, Topic.PLACE}) * 3,
    {Topic.PRESENCE, Topic.OTHER_FINDING},
    {Topic.PRESENCE, Topic.PLACE, Topic.OTHER_FINDING},
    *map(set, itertools.combinations((Topic.WHITENESS, Topic.SIZE, Topic.REPORT), 2)),
    {Topic.WHITENESS, Topic.SIZE, Topic.REPORT},
]


def train_questions(finding: Finding, seed: int, steps: int) -> Policy:
    return train_policy(tabulate(_graphs(finding), graph.MOVES), seed, steps)


def _graphs(finding: Finding) -> Iterator[dict[Hashable, State]]:
    outcomes = (Outcome.POSITIVE, Outcome.NEGATIVE, Outcome.ABSTAIN)
    for topics, outcome, problem, has_vlm in itertools.product(
        _COMBINATIONS, outcomes, (None, "no mask"), (True, False)
    ):
        results = Memory(
            Verdict(outcome, Cause.ACCEPTED, "Why.", outcome is Outcome.POSITIVE, 0.5),
            {"Other": OtherFinding(True, 1)},
            Lungs(problem),
            Place("both"),
            VlmAnswer("Words."),
            "Draft.",
        )
        meaning = Meaning(frozenset(topics), ("Other",) if Topic.OTHER_FINDING in topics else ())
        yield _graph(meaning, results, finding, has_vlm)


def _graph(
    meaning: Meaning, results: Memory, finding: Finding, has_vlm: bool
) -> dict[Hashable, State]:
    def memory(ran: frozenset[str]) -> Memory:
        return replace(results, **dict.fromkeys(set(CONTAINERS) - ran))

    def onward(ran: frozenset[str]) -> list[str]:
        return graph.allowed_moves(memory(ran), has_vlm=has_vlm)[:-1]

    def said(ran: frozenset[str]) -> str:
        return synthesise(meaning, memory(ran), finding).text

    reachable, size = {frozenset[str]()}, 0
    while len(reachable) > size:
        size = len(reachable)
        reachable |= {ran | {tool} for ran in reachable for tool in onward(ran)}
    best = said(max(reachable, key=len))
    needed = min((ran for ran in reachable if said(ran) == best), key=len)

    def expand(ran: frozenset[str]) -> State:
        right = said(ran) == best
        moves: dict[str, Ending | Hashable] = {tool: ran | {tool} for tool in onward(ran)}
        expert = next((tool for tool in moves if tool in needed), graph.ANSWER)
        cost = sum(_VLM_COST if tool == "vqa" else _LOCAL_COST for tool in ran)
        return State(
            graph.features(meaning, memory(ran)),
            cost,
            expert,
            moves | {graph.ANSWER: Ending(right, right)},
        )

    return explore(frozenset[str](), expand)
