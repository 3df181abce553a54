import pytest
from PIL import Image

from node.demo.films import with_haze
from pipeline.language.endpoints import VlmSettings
from pipeline.questions.ask import Asker, every_tool
from pipeline.triage import Pipeline
from pipeline.triage_settings import TriageSettings
from tests.support.chat import chat_server
from tests.support.command import atcxr
from tests.support.films import frontal


@pytest.fixture(scope="module")
def ask(pipeline):
    return Asker(pipeline)


@pytest.mark.parametrize(
    ("question", "hazy", "tools", "claims"),
    [
        ("Is there pulmonary oedema?", True, {"classification"}, {"Edema": True}),
        ("Are the lungs free of edema?", False, {"classification"}, {"Edema": False}),
        (
            "Where is the edema?",
            True,
            {"classification", "segmentation", "grounding"},
            {"side": "both"},
        ),
        ("Where is the edema?", False, {"classification"}, {"Edema": False}),
        ("Which lung is larger?", False, {"segmentation"}, {"larger": "right"}),
        (
            "Draft a report.",
            False,
            {"classification", "other_findings", "segmentation", "report"},
            {"Edema": False},
        ),
    ],
)
def test_the_controller_stops_early_and_answers_as_every_tool_would(
    ask, pipeline, chest, question, hazy, tools, claims
):
    film = with_haze(chest) if hazy else chest
    reply = ask(film, question)
    assert {step.action for step in reply.path} == tools | {"answer"}
    assert reply.statement.claims.items() >= claims.items()
    assert reply.statement == Asker(pipeline, every_tool)(film, question).statement


def test_an_index_that_the_site_switched_off_is_in_no_answer(chest):
    ask = Asker(Pipeline(TriageSettings(explain={"whiteness_index": False})), every_tool)
    asked = ask(chest, "Which lung is whiter?").statement
    assert ("switched off" in asked.text, asked.claims) == (True, {})
    draft = ask(chest, "Draft a report. Which lung is larger?").statement
    assert ("white" in draft.text, draft.claims["larger"]) == (False, "right")


def test_sides_are_the_patients(ask, chest):
    film = chest.copy()
    film[:, 230:] = with_haze(chest)[:, 230:]
    assert [
        ask(each, "Which lung is whiter?").statement.claims["whiter"]
        for each in (film, film[:, ::-1])
    ] == ["left", "right"]


@pytest.mark.parametrize(
    "question",
    [
        "Is a rib broken?",
        "Is there laryngeal edema?",
        "Is there edema or free air?",
        "Is there a large bulla in the lung?",
        "Is the edema worse than yesterday?",
        "Is there a hernia?",
        "Is the film normal?",
        "Y a-t-il un œdème?",
    ],
)
def test_what_no_tool_answers_gets_a_plain_cannot_tell(ask, chest, question):
    statement = ask(chest, question).statement
    assert (statement.text.startswith("Cannot tell: no tool here"), statement.claims) == (True, {})


def test_an_image_that_triage_would_not_judge_gets_no_answer(ask, chest):
    for image, why in (
        (255 - chest, "upright frontal chest"),
        (frontal(chest, PatientAge="004Y"), "child"),
    ):
        reply = ask(image, "Is there edema?")
        assert (reply.statement.text[:11], why in reply.statement.text, reply.path) == (
            "Cannot tell",
            True,
            (),
        )


def test_the_context_says_what_it_is_and_never_reaches_the_vlm(chest):
    with chat_server("No fracture\nis seen.") as server:
        ask = Asker(Pipeline(TriageSettings(vlm=VlmSettings(base_url=server.url))))
        assert ask(chest, "Can you confirm it?", "MARKER, query edema").statement.claims == {
            "Edema": False
        }
        assert ask(chest, "Is a rib broken?", "MARKER fell").statement.claims == {
            "vlm": "No fracture is seen."
        }
    assert (len(server.requests), "MARKER" in str(server.requests)) == (1, False)


def test_the_command_shows_the_path_with_probabilities(chest, tmp_path):
    Image.fromarray(chest).save(file := tmp_path / "a.png")
    [reply] = atcxr("ask", file, "Any edema?", "--json").lines
    assert [(step["action"], step["probability"] > 0.5) for step in reply["path"]] == [
        ("classification", True),
        ("answer", True),
    ]
    assert reply["answer"] in atcxr("ask", file, "Any edema?").out
    assert "at most 2000" in atcxr("ask", file, "edema " * 400).err
