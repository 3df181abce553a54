"""A case as JSON. It holds numbers and our own words, and nothing from the header."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

from pipeline import product
from pipeline.explain import captions
from pipeline.result import Case
from pipeline.routing.evidence import Action, member_asked
from pipeline.routing.loop import Step

FORMAT = 1


def summary(case: Case) -> dict[str, Any]:
    verdict = case.verdict
    return {
        "outcome": verdict.outcome.value,
        "label": verdict.label,
        "probability": verdict.probability,
        "out_of_distribution": case.out_of_distribution,
        "lwi": case.findings.explanation.lwi,
        "reason": verdict.reason,
        "cause": verdict.cause.value,
        "case_id": case.id,
    }


def trace(case: Case, headline: str | None = None) -> dict[str, Any]:
    setup, findings = case.setup, case.findings
    signals, decision = findings.signals, findings.decision
    return {
        "format": FORMAT,
        **summary(case),
        "headline": headline or captions.headline(case),
        "text": captions.paragraph(case),
        "decided_by": case.verdict.decided_by,
        "finding": setup.finding.name,
        "started": case.started.isoformat(),
        "finished": (case.started + timedelta(seconds=case.seconds)).isoformat(),
        "versions": {
            "atcxr": product.VERSION,
            "bundle": setup.bundle,
            "networks": dict(setup.networks),
            **setup.language_models,
        },
        "policy": {
            "router": setup.router,
            "cost_weight": setup.cost_weight,
            "mode": setup.mode.value,
            "site_calibrated": setup.site_calibrated,
            "distance_threshold": setup.distance_threshold,
            "distance_cap": setup.distance_cap,
            "thresholds": setup.thresholds.model_dump(mode="json"),
        },
        "pixels_sha256": findings.radiograph.digest if findings.radiograph else None,
        "signals": {
            "view_score": findings.view_score,
            "probability": decision.evidence.probability if decision else None,
            "distance": signals.distance if signals else None,
        },
        "steps": list(map(_step, decision.steps)) if decision else [],
        "answer_entropy": findings.answer_entropy,
        "explanation": {
            "in_full": findings.explanation.in_full,
            "heat_map": None if findings.explanation.heat_map is None else "grad-cam",
            **findings.explanation.whiteness.methods,
            "missing": list(findings.explanation.missing),
        },
        "notice": product.RESEARCH_USE,
    }


def _step(step: Step) -> dict[str, Any]:
    known, choice = step.known, step.choice
    outputs: dict[str, Any] = {
        Action.TTA: known.tta,
        Action.COMMITTEE: known.committee,
        Action.VLM: known.vlm,
    }
    output = known.committee if member_asked(step.action) else outputs.get(step.action)
    return {
        "action": str(step.action),
        "allowed": list(map(str, step.allowed)),
        "probabilities": choice.probabilities
        and {str(move): p for move, p in choice.probabilities.items()},
        "reason": choice.reason,
        "fault": choice.fault and str(choice.fault),
        "refused": choice.move if choice.fault else None,
        "output": asdict(output) if output else None,
    }
