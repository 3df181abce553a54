import pytest
from PIL import Image

from node.demo.films import with_haze
from tests.support.command import atcxr
from tests.support.nodes import config_file


@pytest.mark.parametrize(
    "options", [[], ["--router", "learned", "--cost-weight", 1, "--mode", "sensitive", "--explain"]]
)
def test_a_case_replays_the_same_and_another_image_shows_what_differs(chest, tmp_path, options):
    Image.fromarray(chest).save(file := tmp_path / "a.png")
    [line] = atcxr("triage", file, "--json", "--out", tmp_path / "out", *options).lines
    folder = tmp_path / "out" / line["folder"]
    assert atcxr("replay", folder).code == 0
    Image.fromarray(with_haze(chest)).save(file)
    ran = atcxr("replay", folder / "trace.json", file, "--json")
    assert (
        ran.code,
        {d["key"] for d in ran.lines[0]["differences"]} >= {"pixels_sha256", "probability"},
    ) == (1, True)


def test_a_nodes_case_is_found_by_its_id(rig, film, tmp_path):
    case = rig().triage(film("positive"))
    assert (
        "no difference: positive"
        in atcxr("replay", case.id, "--config", config_file(tmp_path, 1, 1)).out
    )
    assert "is not a case's trace" in atcxr("replay", tmp_path / "atcxr.toml").err
