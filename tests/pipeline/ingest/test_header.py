import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR

from pipeline.ingest.eligibility import check_header
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.ingest.header import acquisition, header_numbers, header_text, taken_at
from tests.pipeline.ingest.odd import written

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
        ({"AcquisitionDate": "00010101", "StudyDate": "20260301"}, "2026-03-01T23:59:59+09:00"),
        ({"AcquisitionDateTime": "20260301081530.25-0500"}, "2026-03-01T08:15:30-05:00"),
        ({"AcquisitionDateTime": "2026030108+0530"}, "2026-03-01T08:00:00+05:30"),
        ({"AcquisitionDateTime": "20260301+0000"}, "2026-03-01T23:59:59+00:00"),
        ({"AcquisitionDateTime": "2026-03-01T08:15:30Z"}, "2026-03-01T08:15:30+00:00"),
        ({"AcquisitionDateTime": "20260301081530+9900"}, "2026-03-01T08:15:30+09:00"),
        ({"AcquisitionDateTime": "202611-0500"}, None),
    ],
)
def test_when_a_film_was_taken(values, moment):
    taken = taken_at(header(TimezoneOffsetFromUTC="+0900", **values))
    assert (taken and taken.isoformat()) == moment


@pytest.mark.parametrize(
    ("values", "has_time"),
    [
        ({"StudyDate": "20260301", "StudyTime": "235959"}, True),
        ({"StudyDate": "20260301", "StudyTime": "noon"}, False),
        ({"StudyDate": "20260301"}, False),
        ({"AcquisitionDateTime": "20260301-0500"}, False),
    ],
)
def test_a_missing_time_can_be_told_from_the_last_second_of_the_day(values, has_time):
    assert acquisition(header(**values)).has_time is has_time


def test_a_local_time_has_the_offset_of_its_own_day(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        offsets = [f"{taken_at(header(StudyDate=day)):%z}" for day in ("20260115", "20260715")]
    time.tzset()
    assert offsets == ["+0100", "+0200"]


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
    assert skip is None or (skip.status == "skipped" and "MARKER" not in skip.reason)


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


def test_a_value_of_megabytes_is_not_parsed():
    long = written(WindowCenter=b"1\\" * 2**20, SeriesDescription=b"lateral " * 2**18)
    assert header_text(long, "SeriesDescription") == ""
    assert str(header_numbers(long, "WindowCenter")) == "[nan]"
