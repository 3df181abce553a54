import pytest
from PIL import Image

import atcxr
from node.demo.films import with_haze
from tests.support.films import frontal, saved


def test_the_exports_are_these_and_no_more():
    assert atcxr.__all__ == [
        "AtcxrError",
        "Outcome",
        "Result",
        "__version__",
        "radiomics_features",
        "triage",
    ]


def test_a_path_a_dataset_and_an_array_give_one_result(chest, tmp_path):
    Image.fromarray(chest).save(tmp_path / "a.png")
    images = (
        chest,
        frontal(chest),
        saved(frontal(chest), tmp_path / "a.dcm"),
        str(tmp_path / "a.png"),
    )
    results = [atcxr.triage(image) for image in images]
    assert {(r.outcome, r.label, r.probability) for r in results} == {
        ("negative", False, results[0].probability)
    }


def test_a_positive_has_a_heat_map_in_the_shape_of_its_image(chest):
    result = atcxr.triage(with_haze(chest))
    assert result.outcome is atcxr.Outcome.POSITIVE
    assert (result.heat_map.shape, result.heat_map.min(), result.heat_map.max()) == (
        chest.shape,
        0,
        1,
    )


def test_a_bad_image_is_a_result_and_a_bad_setting_is_an_error(chest, tmp_path):
    assert atcxr.triage(tmp_path / "missing.dcm").outcome == "not_assessed"
    with pytest.raises(atcxr.AtcxrError, match="site profile"):
        atcxr.triage(chest, site=tmp_path / "missing.json")
    with pytest.raises(TypeError, match="not list"):
        atcxr.triage([[0]])
