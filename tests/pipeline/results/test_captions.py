from dataclasses import replace

import pytest

from pipeline.results.captions import paragraph
from tests.support.bundles import FINDINGS, KEYS, marked


@pytest.fixture(scope="module")
def clear(marked_pipeline, chest):
    return marked_pipeline.run(marked(chest))


def at_a_site(run, local):
    findings = {
        key: replace(chosen, local_probabilities=key in local)
        for key, chosen in run.setup.findings.items()
    }
    return replace(run, setup=replace(run.setup, findings=findings, site_calibrated=True))


def test_a_film_with_nothing_flagged_names_what_was_covered_and_claims_no_more(clear):
    text = paragraph(clear)
    covered = text[text.index("Covers") :]
    assert all(finding.name in covered for finding in FINDINGS)
    assert "A radiologist must still read this film." in covered
    assert not any(word in text.lower() for word in ("normal", "confident", "absent"))


def test_probabilities_are_local_only_where_the_site_gave_labels(clear):
    assert "Probabilities come from another hospital's films." in paragraph(at_a_site(clear, []))
    some = paragraph(at_a_site(clear, KEYS[:3]))
    assert "Probabilities of cardiomegaly and lung consolidation come from another" in some
    assert "another hospital" not in paragraph(at_a_site(clear, KEYS))


def test_an_image_that_was_not_judged_gives_its_reason_once(marked_pipeline, tmp_path):
    text = paragraph(marked_pipeline.run(tmp_path / "missing"))
    assert (text.count("could not be read"), "Probabilit" in text) == (1, False)
