from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR

from pipeline.ingest.eligibility import check_header
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.ingest.header import taken_at

READ = (
    *("BodyPartExamined", "ViewPosition", "SeriesDescription", "StudyDescription", "ProtocolName"),
    *("PatientAge", "PatientBirthDate", "StudyDate", "StudyTime", "AcquisitionDateTime"),
    *("PatientOrientation", "ImageType", "Modality", "TimezoneOffsetFromUTC"),
)


def header(**values):
    dataset = Dataset()
    for keyword, value in values.items():
        dataset.add(
            DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE)
        )
    return dataset


@pytest.mark.parametrize(
    ("values", "moment"),
    [
        ({"StudyDate": "20260301", "StudyTime": "081530.25"}, "2026-03-01T08:15:30+09:00"),
        ({"StudyDate": "2026.03.01", "StudyTime": "08:15"}, "2026-03-01T08:15:00+09:00"),
        ({"StudyDate": "20260301"}, "2026-03-01T23:59:59+09:00"),
        (
            {"StudyDate": "20260301", "AcquisitionDateTime": "2020010207"},
            "2020-01-02T07:00:00+09:00",
        ),
        ({"StudyDate": "20200102", "ContentDate": "20260301"}, "2020-01-02T23:59:59+09:00"),
        ({"StudyDate": "00000000"}, None),
    ],
)
def test_when_a_film_was_taken(values, moment):
    taken = taken_at(header(TimezoneOffsetFromUTC="+0900", **values))
    assert (taken and taken.isoformat()) == moment


def test_old_films_are_skipped_only_if_the_site_asks():
    old, fresh = (
        header(StudyDate=f"{datetime.now(UTC) - timedelta(days):%Y%m%d}") for days in (9, 5)
    )
    rules = EligibilityRules(max_film_age_days=7)
    assert check_header(old, rules).skip.cause == "old_film"
    assert check_header(fresh, rules).skip is check_header(old, EligibilityRules()).skip is None


@given(
    st.dictionaries(
        st.sampled_from(READ),
        st.text(max_size=20) | st.from_regex(r"\d{1,14}[DWMY]?", fullmatch=True),
    )
)
def test_any_header_is_judged_and_no_reason_quotes_it(values):
    marked = {
        key: f"{value} MARKER" if key.endswith("Description") else value
        for key, value in values.items()
    }
    skip = check_header(header(**marked), EligibilityRules(max_film_age_days=1)).skip
    assert skip is None or (skip.outcome == "skipped" and "MARKER" not in skip.reason)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"SeriesDescription": "Chest portable LL pneumonia"}, None),
        ({"SeriesDescription": "CHEST 1V & LAT"}, None),
        ({"SeriesDescription": "Rö-Thx pa", "StudyDescription": "Polytrauma Becken"}, None),
        ({"PatientBirthDate": "20250101", "AcquisitionDate": "20260101"}, "child"),
        ({"PatientBirthDate": "20260101", "StudyDate": "20260101", "PatientAge": "000Y"}, "child"),
    ],
)
def test_weak_words_skip_no_chest_and_any_date_can_show_a_child(values, cause):
    skip = check_header(header(**values), EligibilityRules()).skip
    assert (skip and skip.cause) == cause
