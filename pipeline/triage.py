"""The pipeline call that the network, the folder watcher and `atcxr triage` all use."""

import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial

import numpy as np

from pipeline.errors import ImageError, SettingsError, describe
from pipeline.explain.cam import grad_cam
from pipeline.explain.lwi import Whiteness, WhitenessMeter
from pipeline.ingest.eligibility import check_header
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.ingest.radiograph import Grey, Radiograph
from pipeline.ingest.sources import ImageLike, open_source
from pipeline.models.bundle import open_bundle
from pipeline.models.runtime import Runtime
from pipeline.models.site import calibration_name, open_site
from pipeline.models.tuning import Mode
from pipeline.result import Case, Explanation, Findings, Screened, Setup, Signals
from pipeline.routing.choice_of_router import advisers_for
from pipeline.routing.evidence import Familiarity, Router
from pipeline.routing.learned import LearnedRouter
from pipeline.routing.loop import Decision, Situation, route
from pipeline.routing.wording import to_verdict
from pipeline.signals.classifier import Classifier, Reading
from pipeline.signals.radiomics import radiomics_features
from pipeline.signals.view_gate import View, ViewGate
from pipeline.triage_settings import TriageSettings
from pipeline.verdict import Cause, Outcome, Verdict


class Pipeline:
    def __init__(self, settings: TriageSettings | None = None) -> None:
        self.settings = settings = settings or TriageSettings()
        self.bundle = bundle = open_bundle(settings.bundle)
        manifest = bundle.manifest
        site = open_site(settings.site, bundle) if settings.site else None
        self.reference = site.reference if site else bundle.reference
        self.tuning = site.tuned.tuning if site and site.tuned else manifest.tuning
        self.calibration = calibration_name(bundle, site, settings.mode)
        self.setup = Setup(
            finding=manifest.finding,
            bundle=bundle.version,
            networks={m.name: manifest.files[m.file][:12] for m in manifest.members},
            prevalence=self.tuning.prevalence,
            site_calibrated=site is not None,
            mode=settings.mode,
            thresholds=self.tuning.modes[settings.mode],
            distance_threshold=self.reference.threshold,
            # A new hospital is far from the bundle's reference, so a cap would stop every film.
            distance_cap=self.reference.threshold * settings.max_distance_multiple
            if site
            else None,
            router=settings.router,
            cost_weight=settings.cost_weight if settings.router == "learned" else None,
            language_models={
                name: e.model for name, e in (("llm", settings.llm), ("vlm", settings.vlm)) if e
            },
        )
        self.advisers = advisers_for(settings, bundle, self.reference.threshold)
        self._radiomics = _radiomics_engine(settings.radiomics_engine)
        runtime = Runtime(settings.provider, settings.threads)
        self._gate = ViewGate(bundle.folder, manifest.gate, runtime)
        self.whiteness = WhitenessMeter(bundle, settings.explain, runtime)
        self._classifiers = [Classifier(bundle.folder, m, runtime) for m in manifest.members]

    def run(
        self,
        image: ImageLike,
        case_id: str | None = None,
        *,
        explain: bool = False,
        rules: EligibilityRules | None = None,
    ) -> Case:
        """Always returns a case. An image that cannot be judged is not assessed."""
        case_id = case_id or uuid.uuid4().hex
        started, clock = datetime.now(UTC), time.perf_counter()
        findings = self.examine(image, rules)
        in_full = explain or findings.verdict.outcome is Outcome.POSITIVE
        if findings.signals and (in_full or findings.verdict.outcome is Outcome.ABSTAIN):
            findings = replace(findings, explanation=self._explain(findings, in_full=in_full))
        return Case(case_id, self.setup, findings, started, time.perf_counter() - clock)

    def exercise(self) -> None:
        """Run every network once, and compile the radiomics kernel."""
        ramp = Radiograph(np.tile(np.arange(256, dtype=np.uint8), (256, 1)))
        self._gate(ramp)
        self.whiteness.exercise(ramp.pixels)
        self.measure(ramp).reading.scores()

    def unseen(self, case_id: str, verdict: Verdict) -> Case:
        """The case of an image that is settled without being opened."""
        return Case(case_id, self.setup, Findings(verdict), datetime.now(UTC), 0)

    def examine(self, image: ImageLike, rules: EligibilityRules | None = None) -> Findings:
        """Stages I to III."""
        screened = self.screen(image, rules)
        try:
            return self._judge(screened)
        except Exception as error:
            return Findings(_failure(error))

    def screen(self, image: ImageLike, rules: EligibilityRules | None = None) -> Screened:
        """Stage I and the view gate."""
        try:
            source = open_source(image)
            eligibility = check_header(source.header, rules or self.settings.eligibility)
            if eligibility.skip:
                return Screened(eligibility.skip)
            view = self._gate(radiograph := source.render())
        except Exception as error:
            return Screened(_failure(error))
        stopped = _stopped(view, eligibility.says_frontal_chest) if view.problem else None
        return Screened(stopped, radiograph, view.score)

    def measure(self, radiograph: Radiograph) -> Signals:
        features = self._radiomics(radiograph.square(self.reference.size))
        distance = self.reference.distance(features)
        familiarity = Familiarity.at(distance, self.reference.threshold, self.setup.distance_cap)
        vlm = cache(partial(self.advisers.vlm, radiograph)) if self.advisers.vlm else None
        return Signals(features, distance, familiarity, Reading(self._classifiers, radiograph), vlm)

    def situation(self, signals: Signals, mode: Mode) -> Situation:
        return Situation(
            signals.reading, signals.familiarity, self.tuning, self.tuning.modes[mode], signals.vlm
        )

    def decide(self, signals: Signals, mode: Mode) -> Decision:
        return route(self.situation(signals, mode), self._router(signals, mode))

    def _router(self, signals: Signals, mode: Mode) -> Router:
        return self.advisers.new_router(mode, self.tuning.modes[mode], signals.distance)

    def _judge(self, screened: Screened) -> Findings:
        if screened.stopped:
            return Findings(screened.stopped, screened.radiograph, screened.view_score)
        assert screened.radiograph
        signals = self.measure(screened.radiograph)
        mode = self.setup.mode
        decision, router, entropy = self.decide(signals, mode), self._router(signals, mode), None
        if isinstance(router, LearnedRouter):
            entropy = router.answer_entropy(self.situation(signals, mode), decision)
        verdict = to_verdict(decision, self.setup.finding.name)
        return Findings(
            verdict, screened.radiograph, screened.view_score, signals, decision, entropy
        )

    def _explain(self, findings: Findings, *, in_full: bool) -> Explanation:
        assert findings.signals
        assert findings.radiograph
        film, reading = findings.radiograph.canvas, findings.signals.reading
        whiteness = self.whiteness(film) if in_full else Whiteness()
        activation = reading.prediction(reading.base).activation
        if activation is None or activation.ndim != 2:
            no_map = "No heat map: the base classifier has no activation map."
            return Explanation(None, whiteness, (no_map, *whiteness.missing), in_full)
        return Explanation(
            grad_cam(activation, film.shape), whiteness, tuple(whiteness.missing), in_full
        )


def _radiomics_engine(name: str) -> Callable[[Grey], dict[str, float]]:
    if name == "numba":
        return radiomics_features
    try:
        from pipeline.signals.radiomics.pyradiomics_engine import pyradiomics_features
    except ImportError as error:
        raise SettingsError(f"triage.radiomics_engine: {error.name} is not installed") from error
    return pyradiomics_features


def _failure(error: Exception) -> Verdict:
    if isinstance(error, ImageError):
        return Verdict(
            Outcome.NOT_ASSESSED, Cause.UNREADABLE, f"The image could not be read: {error}."
        )
    return Verdict(
        Outcome.NOT_ASSESSED, Cause.FAILED, f"The image could not be processed: {describe(error)}."
    )


def _stopped(view: View, says_frontal_chest: bool) -> Verdict:
    if says_frontal_chest:
        reason = f"The header says frontal chest, but {view.problem}. There is no suggestion."
        return Verdict(Outcome.ABSTAIN, Cause.VIEW_MISMATCH, reason, decided_by="view_gate")
    reason = f"The image was not judged: {view.problem}."
    return Verdict(Outcome.NOT_ASSESSED, Cause.NOT_FRONTAL_CHEST, reason, decided_by="view_gate")
