import re
import subprocess
from pathlib import Path

import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from tests.support import needs
from tests.support.command import free_port
from tests.support.ledgers import add_result
from tests.support.servers import on_both_databases

RULES = Path(__file__).parents[3] / "config/prometheus-alerts.yml"


def samples(text):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@on_both_databases
def test_metrics_count_live_work_and_quote_no_header(console, film):
    node, client = console()
    names = dict.fromkeys(("PatientID", "AccessionNumber", "StationName"), "MARKER")
    node.triage(film("abstain", **names), sender="MARKER")
    add_result(node.ledger, "positive", role="backfill")
    add_result(node.ledger, "negative", ago=2.5 * 3600)
    add_result(node.ledger, None, ago=100)
    text = "".join(client.get(path).text for path in ("/metrics", "/healthz", "/readyz"))
    found = samples(client.get("/metrics").text)
    assert "MARKER" not in text
    assert [found["atcxr_cases_total", name] for name in ("abstain", "negative", "positive")] == [
        1,
        1,
        0,
    ]
    assert (found["atcxr_deliveries_waiting", "pacs"], found["atcxr_cases_waiting",]) == (3, 1)
    assert found["atcxr_oldest_case_seconds",] >= 100
    assert client.get("/api/operations").json()["pace"]["by_hour"][:4] == [2, 0, 1, 0]


def test_the_example_rules_are_valid_and_use_metrics_that_exist(console):
    _, client = console()
    promtool, text = needs.program("promtool", "prometheus"), client.get("/metrics").text
    subprocess.run([promtool, "check", "rules", RULES], check=True)
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    assert set(re.findall(r"atcxr_\w+", RULES.read_text())) <= {key[0] for key in samples(text)}


def test_readiness_names_each_cause(console):
    node, client = console(node={"port": free_port(), "min_free_mb": 2**40})
    add_result(node.ledger, None, ago=601)
    answer = client.get("/readyz")
    assert (answer.status_code, client.get("/healthz").status_code) == (503, 200)
    assert all(cause in answer.text for cause in ("does not listen", "no worker", "the disk"))


def test_a_failing_ledger_gives_a_page_that_says_so(console):
    node, client = console()
    with node.ledger.begin() as db:
        db.execute(sa.text("ALTER TABLE runs RENAME TO gone"))
    for path in ("/", "/api/cases", "/readyz", "/metrics"):
        answer = client.get(path)
        assert (answer.status_code, "atcxr doctor" in answer.text) == (503, True)
