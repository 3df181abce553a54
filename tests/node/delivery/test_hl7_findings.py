"""Alerts with five findings, and alerts that run out of time."""

import logging
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient

from node.console.app import console_app
from node.ledger.status import node_status
from tests.node.delivery.test_hl7 import fields, flags, parsed
from tests.support.mllp import ack, engine, worklist_engine
from tests.support.servers import on_both_databases


def observations(message):
    """Each OBX's value, flag and status, by its code and sub-ID."""
    rows = [line.split("|") for line in message.decode().split("\r") if line.startswith("OBX")]
    return {(row[3].split("^")[0], row[4]): (row[5], row[8], row[11]) for row in rows}


def alert_for(five, film, destination=None, **sections):
    with worklist_engine() as server:
        node = five(engine(server.port, **destination or {}), **sections)
        case = node.triage(film)
        assert node.send() == ["stored"]
    return case, server.messages[0]


def test_a_config_that_names_no_findings_sends_the_released_observations(five, marked_film):
    film = marked_film(edema="positive", pneumothorax="positive")
    case, message = alert_for(five, film, triage={"all_findings": False})
    said = observations(message)
    assert [code for code, _ in said] == ["AI_TRIAGE", "122157", "110180"] + ["121106"] * (
        len(said) - 3
    )
    assert said["AI_TRIAGE", ""] == ("POSITIVE^AI EDEMA SUSPECTED^99ATCXR", "AA", "P")
    assert said["122157", ""][0] == f"{case.probability:.4f}"


def test_further_findings_have_their_own_observations_and_edemas_stay_edemas(five, marked_film):
    case, message = alert_for(five, marked_film(pneumothorax="positive", effusion="positive"))
    parsed(message)
    said, verdicts = observations(message), case.verdicts
    text = "AI EDEMA NOT FLAGGED, AI PNEUMOTHORAX SUSPECTED"
    assert said["AI_TRIAGE", ""] == (f"NEGATIVE^{text}^99ATCXR", "AA", "P")
    assert said["122157", ""][0] == f"{verdicts['edema'].probability:.4f}"
    assert said["AI_URGENCY", ""][:2] == ("CRITICAL^AI PNEUMOTHORAX SUSPECTED^99ATCXR", "AA")
    assert [
        (key, value.split("^")[0], flag)
        for (code, key), (value, flag, _) in said.items()
        if code == "AI_FINDING"
    ] == [
        ("pneumothorax", "POSITIVE", "AA"),
        ("effusion", "POSITIVE", ""),
        ("edema", "NEGATIVE", ""),
        ("cardiomegaly", "NEGATIVE", ""),
        ("consolidation", "NEGATIVE", ""),
    ]
    for key, verdict in verdicts.items():
        assert said["AI_PROBABILITY", key][0] == f"{verdict.probability:.4f}"


def test_without_edema_its_observation_says_not_assessed_and_has_no_probability(five, marked_film):
    triage = {"all_findings": False, "findings": {"pneumothorax": "review"}}
    _, message = alert_for(five, marked_film(pneumothorax="positive"), triage=triage)
    said = observations(message)
    assert said["AI_TRIAGE", ""][0].startswith("NOT_ASSESSED^AI EDEMA NOT ASSESSED")
    assert (said["AI_TRIAGE", ""][1], ("122157", "") in said) == ("A", False)


@on_both_databases
def test_an_urgent_study_still_gets_a_critical_alert_and_routine_gets_none(five, marked_film):
    with worklist_engine() as server:
        node = five(engine(server.port))
        for finding in ("effusion", "edema", "pneumothorax", "edema"):
            node.triage(marked_film(StudyInstanceUID="1.2.3", **{finding: "positive"}))
            node.send()
    assert (node.states(), flags(server)) == (["stored", "stored", "withheld"], ["AA", "AA"])
    urgencies = [observations(m)["AI_URGENCY", ""][0].split("^")[0] for m in server.messages]
    assert urgencies == ["URGENT", "CRITICAL"]


def test_the_filler_number_is_the_accession_and_the_version_is_a_setting(five, marked_film):
    _, message = alert_for(five, marked_film(edema="positive"), {"fields": {"MSH-12": "2.3"}})
    header, _, request = (line.split("|") for line in message.decode().split("\r")[:3])
    assert (header[11], request[3]) == ("2.3", "A1")


@pytest.mark.parametrize(
    ("attributes", "sent"),
    [
        ({"StudyDate": "{day}", "StudyTime": ""}, "{day}"),
        ({"AcquisitionDateTime": "{day}101500-0930"}, "{day}101500-0930"),
    ],
)
def test_the_films_time_is_sent_only_if_known_and_with_its_offset(
    five, marked_film, attributes, sent
):
    day = f"{datetime.now(UTC) + timedelta(days=1):%Y%m%d}"
    film = marked_film(edema="positive", **{k: v.format(day=day) for k, v in attributes.items()})
    assert fields(alert_for(five, film)[1])["OBR_7"] == sent.format(day=day)


@on_both_databases
def test_an_alert_that_runs_out_of_time_shows_everywhere_with_its_cause(five, marked_film, caplog):
    with worklist_engine(ack("AR"), ack("AA")) as server:
        node = five(engine(server.port), console={})
        client = TestClient(console_app(node.config, node.ledger), "http://127.0.0.1")
        assert client.get("/readyz?destination=ris").status_code == 200
        case = node.triage(marked_film(pneumothorax="positive"))
        node.send()
        node.ahead += 3600
        assert node.send() == ["withheld"]

        cause = "rejected the message (AR)"
        [logged] = [record for record in caplog.records if record.levelno == logging.ERROR]
        status, ready = (
            node_status(node.ledger, ["ris"], node.clock()),
            client.get("/readyz?destination=ris"),
        )
        assert (ready.status_code, [event.case_id for event in status.missed]) == (503, [case.id])
        page = client.get("/operations").text
        for text in (logged.getMessage(), status.destinations[0].problem, ready.text, page):
            assert cause in text
        metrics = client.get("/metrics").text
        assert 'atcxr_alerts_missed{destination="ris"} 1.0' in metrics
        assert 'atcxr_destination_ready{destination="ris"} 0.0' in metrics

        node.triage(marked_film(pneumothorax="positive"))
        node.send()
    [queue] = node_status(node.ledger, ["ris"], node.clock()).destinations
    assert (queue.ready, queue.missed) == (True, 1)
    assert client.get("/readyz?destination=other").status_code == 404


def test_an_alert_that_was_never_wanted_is_not_missed(five, marked_film):
    with worklist_engine() as server:
        node = five(engine(server.port))
        node.triage(marked_film(edema="positive", StudyInstanceUID="1.2.3"))
        node.send()
        node.triage(marked_film(edema="positive", StudyInstanceUID="1.2.3"))
        node.triage(marked_film(edema="positive", StudyDate="20200101"))
        node.ahead += 3600
        assert node.send() == ["stored", "withheld", "withheld"]
    assert node_status(node.ledger, ["ris"], node.clock()).missed == []


def test_each_positive_says_whether_it_is_new_with_its_priors_date_and_probability(
    five, marked_film
):
    then = datetime.now() - timedelta(days=3)
    dated = {"PatientID": "P1", "StudyTime": "000100"}
    with worklist_engine() as server:
        node = five(engine(server.port, max_film_age_hours=100))
        prior = node.triage(marked_film(edema="positive", StudyDate=f"{then:%Y%m%d}", **dated))
        node.send()
        today = {"StudyDate": f"{datetime.now():%Y%m%d}", **dated}
        node.triage(marked_film(edema="positive", pneumothorax="positive", **today))
        node.send()
    first, second = map(observations, server.messages)
    parsed(server.messages[1])
    assert first["AI_CHANGE", "edema"][0] == "NO_PRIOR^no prior^99ATCXR"
    assert ("AI_PRIOR_DATE", "edema") not in first
    changes = {
        key: said[0].split("^")[0] for (code, key), said in second.items() if code == "AI_CHANGE"
    }
    assert changes == {"pneumothorax": "NEW", "edema": "KNOWN"}
    assert second["AI_PRIOR_DATE", "edema"][0] == f"{then:%Y%m%d}"
    assert second["AI_PRIOR_PROBABILITY", "edema"][0] == f"{prior.probability:.4f}"
    assert second["AI_FINDING", "edema"][1] == "AA"
