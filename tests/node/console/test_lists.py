import pytest

from tests.support.ledgers import add_result
from tests.support.servers import on_both_databases


def listed(client, path="/api/cases", field="accession", **query):
    answer = client.get(path, params=query)
    assert answer.status_code == 200, answer.text
    return [case[field] for case in answer.json()["cases"]]


@on_both_databases
def test_studies_come_by_priority_and_then_the_longest_waiting_first(console):
    node, client = console()
    for name, outcome, ago in (
        ("negative", "negative", 900),
        ("new positive", "positive", 10),
        ("skipped", "skipped", 950),
        ("abstain", "abstain", 800),
        ("old positive", "positive", 500),
        ("not assessed", "not_assessed", 20),
        ("last week", "positive", 5 * 86400),
        ("waiting", None, 1),
    ):
        add_result(node.ledger, outcome, ago=ago, accession=name, device=name[:3])
    today = [
        "old positive",
        "new positive",
        "abstain",
        "waiting",
        "not assessed",
        "negative",
        "skipped",
    ]
    assert listed(client) == today
    assert listed(client, days=0) == listed(client, days=7) == ["last week", *today]
    assert listed(client, outcome="positive") == today[:2]
    assert listed(client, outcome="waiting") == ["waiting"]
    assert listed(client, device="abs", outcome="", reviewed="") == ["abstain"]
    assert listed(client, "/api/review-queue") == ["abstain", "not assessed"]


@on_both_databases
def test_a_study_is_listed_once_with_its_most_urgent_image(console):
    node, client = console()
    for outcome in ("skipped", "positive", "negative"):
        add_result(node.ledger, outcome, study_uid="1.2", patient_id="P")
    add_result(node.ledger, "negative", study_uid="1.2", patient_id="someone else")
    add_result(node.ledger, "abstain", study_uid="1.3", patient_id="P", role="backfill")
    first, second = client.get("/api/cases").json()["cases"]
    assert (first["outcome"], second["outcome"], second["other_images"]) == (
        "positive",
        "negative",
        [],
    )
    assert sorted(image["outcome"] for image in first["other_images"]) == ["negative", "skipped"]
    assert listed(client, field="outcome", past=True) == ["abstain"]


def test_pages_hold_every_study_once(console):
    node, client = console()
    for number in range(101):
        add_result(node.ledger, "negative", ago=1000 - number, accession=str(number))
    pages = [client.get("/api/cases", params={"page": page}).json() for page in (1, 2, 3)]
    assert [page["has_more"] for page in pages] == [True, True, False]
    assert [c["accession"] for page in pages for c in page["cases"]] == list(map(str, range(101)))
    assert "outcome=negative&amp;page=3" in client.get("/?outcome=negative&page=2").text


@on_both_databases
def test_one_search_finds_a_skipped_or_old_image_and_takes_its_text_literally(console, film):
    node, client = console()
    node.triage(film("negative", ViewPosition="LL", AccessionNumber="AB%1", PatientID="P'1"))
    add_result(node.ledger, "negative", ago=10**7, accession="AB21")
    for text in ("AB%1", " ab%1 ", "P'1"):
        assert listed(client, field="outcome", search=text) == ["skipped"]
    assert listed(client, search="AB21") == ["AB21"]
    assert listed(client, search="%") == listed(client, search="' OR ''='") == []
    assert "lateral" in client.post("/search", data={"search": "AB%1"}).text
    node.cases.note("rejected", "ROOM9@10.0.0.9", "its AE title is unknown")
    assert "ROOM9@10.0.0.9" in client.post("/search", data={"search": "nothing"}).text


@pytest.mark.parametrize(
    "query",
    ["page=0", "page=" + "9" * 30, "days=nan", "outcome=x", "search=%00", "search=" + "x" * 201],
)
def test_a_bad_query_names_its_parameter(console, query):
    _, client = console()
    for path in ("/", "/api/cases"):
        answer = client.get(f"{path}?{query}")
        assert (answer.status_code, query.split("=")[0] in answer.text) == (422, True)


def test_the_audit_draws_unreviewed_negatives_in_an_order_that_is_not_their_arrival(console):
    node, client = console()
    negatives = [add_result(node.ledger, "negative") for _ in range(30)]
    add_result(node.ledger, "positive")
    drawn = [case["case_id"] for case in client.get("/api/audit-sample").json()]
    assert drawn == sorted(negatives)[:20] != negatives[:20]
    client.post(f"/api/cases/{drawn[0]}/review", json={"label": True, "sample": "audit"})
    assert [c["case_id"] for c in client.get("/api/audit-sample").json()] == sorted(negatives)[1:21]


@on_both_databases
def test_an_image_outside_the_filter_hides_no_study(console):
    node, client = console()
    study = {"study_uid": "1.2", "patient_id": "P"}
    add_result(node.ledger, "positive", ago=2 * 86400, accession="old", device="A", **study)
    add_result(node.ledger, "positive", accession="new", device="B", **study)
    assert listed(client) == listed(client, days=0, device="B") == ["new"]
    assert listed(client, days=0) == ["old"]


def test_a_patient_id_that_starts_a_case_id_finds_only_that_patient(console):
    node, client = console()
    start = add_result(node.ledger, "negative", accession="first")[:8]
    assert listed(client, search=start) == ["first"]
    add_result(node.ledger, "negative", accession="second", patient_id=start)
    assert listed(client, search=start) == ["second"]
