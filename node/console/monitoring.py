"""Routes for machines. They need no sign-in, so they hold nothing from any header."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from node.console import reports
from node.console.backend import Backend, Node
from node.ledger.tallies import totals
from node.operations.drift import Signal

router = APIRouter(default_response_class=PlainTextResponse)


@router.get("/healthz")
async def healthz() -> str:
    """The console answers."""
    return "ok\n"


@router.get("/readyz", responses={503: {"description": "Not ready, and why."}})
def readyz(node: Node, response: Response) -> str:
    """The DICOM port listens, the ledger answers, the disk has room and work is moving."""
    if problems := reports.not_ready(node):
        response.status_code = 503
    return "\n".join(problems or ["ready"]) + "\n"


@router.get("/metrics")
def metrics(node: Node) -> Response:
    """For Prometheus. With several hosts, every receiver gives the same counts."""
    return Response(generate_latest(_Metrics(node)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass
class _Metrics(Collector):
    node: Backend

    def collect(self) -> Iterator[Metric]:
        node, now = self.node, reports.operations(self.node)
        cases = CounterMetricFamily("atcxr_cases", "Live images, by outcome.", labels=["outcome"])
        for outcome, count in totals(node.ledger).items():
            cases.add_metric([outcome], count)
        yield cases
        for name, meaning, value in (
            ("ready", "1 if /readyz passes.", not now.problems),
            ("cases_waiting", "Images with no outcome yet.", now.status.waiting),
            ("oldest_case_seconds", "The longest wait of those.", now.status.oldest_seconds or 0),
            ("disk_free_bytes", "Free space for the data folder.", now.disk_free_bytes),
            ("recent_rejections", "In the last day, up to 50.", len(now.status.rejected)),
            ("site_calibrated", "1 with a site profile.", node.expected.site_calibrated),
        ):
            yield GaugeMetricFamily(f"atcxr_{name}", meaning, float(value))
        for name, meaning, field in (
            ("deliveries_waiting", "Results not yet stored.", "pending"),
            ("deliveries_parked", "Results that failed for good.", "parked"),
            ("oldest_delivery_seconds", "The longest wait of a result.", "oldest_seconds"),
        ):
            values = {q.destination: getattr(q, field) or 0 for q in now.status.destinations}
            yield _gauge(name, meaning, "destination", values)
        for name, latency in (
            ("verdict", now.pace.to_verdict),
            ("delivery", now.pace.to_first_delivery),
        ):
            values = {"50": latency.p50, "99": latency.p99} if latency else {}
            yield _gauge(f"{name}_seconds", f"From arrival to {name}.", "percentile", values)
        alerts = node.drift_alerts()
        values = {signal.value: sum(a.signal is signal for a in alerts) for signal in Signal}
        yield _gauge("drift_alerts", "Devices outside the calibrated range.", "signal", values)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"atcxr_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
