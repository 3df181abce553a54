"""The router and the VLM that the settings ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.ingest.radiograph import Radiograph
from pipeline.language.endpoints import Endpoint
from pipeline.models.bundle import Bundle
from pipeline.models.tuning import Mode, Thresholds
from pipeline.routing.evidence import Opinion, Router
from pipeline.routing.learned import LearnedRouter
from pipeline.routing.llm import LlmRouter
from pipeline.routing.rules import rule_router
from pipeline.tools.vlm import Vlm
from pipeline.triage_settings import TriageSettings

if TYPE_CHECKING:
    from pipeline.language.client import Client

NewRouter = Callable[[Mode, Thresholds, float], Router]
"""From a mode, its thresholds and an image's distance, a router for that one case."""


@dataclass(frozen=True)
class Advisers:
    new_router: NewRouter
    vlm: Callable[[Radiograph], Opinion] | None = None


def advisers_for(settings: TriageSettings, bundle: Bundle, distance_threshold: float) -> Advisers:
    vlm = (
        Vlm(client_for(settings.vlm), bundle.manifest.finding.name).opinion
        if settings.vlm
        else None
    )
    if settings.router == "learned":
        controllers = bundle.require_controllers().router
        return Advisers(
            lambda _mode, limits, _: LearnedRouter(controllers, limits, settings.cost_weight), vlm
        )
    if settings.router == "llm" and (llm := settings.llm):
        client = client_for(llm)
        return Advisers(
            lambda mode, limits, distance: LlmRouter(
                client, limits, mode, distance, distance_threshold, llm.json_schema
            ),
            vlm,
        )
    return Advisers(lambda *_: rule_router, vlm)


def client_for(endpoint: Endpoint) -> "Client":
    from pipeline.language.client import Client  # the openai package takes a second to import

    return Client(endpoint)
