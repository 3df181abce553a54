"""The report's plots, as SVG."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.evaluation.analysis import PROTOCOLS, VIEW_ALONE, Analysis, predictions
from pipeline.evaluation.frontier import FrontierPoint
from pipeline.evaluation.observe import COMMITTEE, ROUTERS, Observation
from pipeline.statistics import bounds
from pipeline.statistics.metrics import Floats, Predictions, risk_coverage, roc

_STYLES: dict[str, dict[str, Any]] = {
    ROUTERS["rules"]: {"color": "black", "linewidth": 2.2},
    ROUTERS["learned"]: {"color": "#7b3294", "linewidth": 1.8, "linestyle": "-."},
    COMMITTEE: {"color": "#d55e00", "linewidth": 1.8, "linestyle": "--"},
    VIEW_ALONE: {"color": "grey", "linestyle": ":"},
}
_MEMBER_COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#e69f00")  # Okabe and Ito's
_RELIABILITY_EDGES = (0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1)


def plots(judged: Sequence[Observation], analysis: Analysis) -> dict[str, str]:
    """Data URLs by title."""
    figures = {
        "ROC": _by_protocol(judged, analysis, roc, "False-positive rate", "True-positive rate"),
        "Risk and coverage": _by_protocol(judged, analysis, risk_coverage, "Coverage", "Risk"),
        "Reliability, and the router's AUROC by group": (last := _figure()),
    }
    left, right = last.subplots(1, 2)
    _reliability(left, predictions(judged)[judged[0].router])
    _subgroups(right, analysis)
    if analysis.frontier:
        figures["Cost and accuracy"] = _frontier(analysis.frontier)
    return {title: _data_url(figure) for title, figure in figures.items()}


def _figure() -> Figure:
    return Figure((12, 4.2), layout="constrained")


def _data_url(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _by_protocol(
    judged: Sequence[Observation],
    analysis: Analysis,
    curve: Callable[[Predictions, Floats], tuple[Floats, Floats]],
    x: str,
    y: str,
) -> Figure:
    figure = _figure()
    panels = figure.subplots(1, len(analysis.protocols), squeeze=False)[0]
    for axes, name in zip(panels, analysis.protocols, strict=True):
        protocol = PROTOCOLS[name]
        chosen = protocol.select(judged)
        axes.set_prop_cycle(color=_MEMBER_COLOURS)
        for system, made in predictions(chosen).items():
            points = curve(made, protocol.weights(made, np.ones(len(chosen))))
            axes.plot(*points, label=system, **_STYLES.get(system, {"linewidth": 1}))
        axes.set(title=protocol.title, xlabel=x, ylabel=y, xlim=(0, 1))
        axes.grid(alpha=0.25)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def _frontier(points: Sequence[FrontierPoint]) -> Figure:
    figure = _figure()
    accuracy, abstains = figure.subplots(1, 2)
    looks = zip("*sov^D", ("#d55e00", "black", "#7b3294", *_MEMBER_COLOURS), strict=False)
    for router, (marker, colour) in zip(
        dict.fromkeys(point.router for point in points), looks, strict=True
    ):
        own = [point for point in points if point.router == router]
        style = {
            "marker": marker,
            "color": colour,
            "markersize": 13 if len(own) == 1 else 5,
            "linewidth": len(own) > 1,
        }
        costs = [point.cost for point in own]
        accuracy.plot(
            costs,
            np.array([point.balanced_accuracy.value for point in own], float),
            label=router,
            **style,
        )
        abstains.plot(costs, [point.abstained for point in own], **style)
    for axes, name in ((accuracy, "Balanced accuracy"), (abstains, "Share abstained")):
        axes.set(
            xlabel="Network time, as a share of running everything", ylabel=name, xlim=(0, 1.05)
        )
        axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    return figure


def _reliability(axes: Axes, router: Predictions) -> None:
    bins = np.digitize(router.probability, _RELIABILITY_EDGES[1:-1])
    axes.plot((0, 1), (0, 1), color="grey", linestyle=":")
    for number in np.unique(bins):
        truth, said = router.truth[bins == number], router.probability[bins == number].mean()
        axes.vlines(said, *bounds.interval(truth.sum(), len(truth)), color="black")
        axes.plot(said, truth.mean(), "ko")
    axes.set(xlabel="The router's probability", ylabel="Share positive, with 95% interval")
    axes.grid(alpha=0.25)


def _subgroups(axes: Axes, analysis: Analysis) -> None:
    groups = analysis.subgroups
    for place, group in enumerate(groups):
        auroc = group.figures["auroc"]
        if auroc.value is not None and auroc.low is not None and auroc.high is not None:
            axes.hlines(place, auroc.low, auroc.high, color="black")
            axes.plot(auroc.value, place, "ko")
    labels = [f"{g.by} {g.group[:16]} ({g.positives} of {g.images})" for g in groups]
    axes.set_yticks(range(len(groups)), labels, parse_math=False)
    axes.set(xlabel="AUROC, with 95% interval", ylim=(len(groups), -1))
    axes.grid(alpha=0.25)
