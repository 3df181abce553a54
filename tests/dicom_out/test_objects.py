import io
import subprocess
from dataclasses import replace

import highdicom
import pytest
from pydicom import DataElement, config, dcmread, uid
from pydicom.datadict import dictionary_VR

from dicom_out import codes
from dicom_out.options import Prefixes, ResultOptions
from dicom_out.study import ALWAYS_COPIED
from node.demo.films import sample_path, with_haze
from node.results.files import case_files
from pipeline.base.verdict import Cause, Outcome, Verdict
from pipeline.ingest.sources import source_header
from tests.support import needs
from tests.support.films import frontal, reread, saved
from tests.support.orthanc import running_orthanc
from tests.support.reports import referenced_instances, values

OBJECTS = ("report.dcm", "image.dcm", "note.dcm")
HEADERS = {
    "plain": {},
    "Japanese": {
        "SpecificCharacterSet": ["", "ISO 2022 IR 87"],
        "PatientName": "Yamada^Tarou=山田^太郎",
    },
    "Chinese": {"SpecificCharacterSet": "GB18030", "PatientName": "Wang^XiaoDong=王^小东"},
    "accented": {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Äneas^Rüdiger"},
    "UTF-8": {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Łukasz^Żółć",
        "StudyDescription": "Klatka ż",
    },
    "an issuer": {"IssuerOfPatientID": "HOSPITAL A", "AccessionNumber": "A1"},
    "sex U": {"PatientSex": "U"},
    "a birth date of zeros": {"PatientBirthDate": "00000000"},
    "a hash for a birth date": {"PatientBirthDate": "9f86d081884c"},
    "an age with no unit": {"PatientAge": "62"},
    "no type 2 attributes": dict.fromkeys(ALWAYS_COPIED),
    "a UID with a leading zero": {"StudyInstanceUID": "1.2.03.4"},
}


@pytest.fixture(scope="module")
def positive(pipeline, chest):
    case = pipeline.run(with_haze(chest))
    assert case.first_verdict.outcome == "positive"
    return case


def with_verdict(case, outcome, cause=Cause.ACCEPTED, label=None):
    return replace(
        case,
        assessments={
            "edema": replace(
                case.assessments["edema"],
                verdict=Verdict(outcome, cause, "The reason.", label, 0.25),
            )
        },
    )


def film(chest, attributes):
    image = frontal(chest)
    for keyword, value in attributes.items():
        if value is None:
            delattr(image, keyword)
        else:
            image.add(
                DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE)
            )
    return image


def objects(case, source, **options):
    files = case_files(case, source, ResultOptions(**options))
    return {
        name[:-4]: dcmread(io.BytesIO(content))
        for name, content in files.items()
        if name in OBJECTS
    }


def errors(path):
    ran = subprocess.run(
        [needs.program("dciodvfy", "dicom3tools"), path],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    assert ran.stderr
    return {line for line in ran.stderr.splitlines() if "Error" in line}


def check_validity(case, path, tmp_path):
    """Every error must be about a value that we copied, and so be the source's too."""
    made = objects(case, source_header(path))
    for name, dataset in made.items():
        assert errors(saved(dataset, tmp_path / name)) - errors(path) == set()
    assert highdicom.sr.srread(tmp_path / "report").content.get_image_measurement_groups()
    for name in ("report", "note"):
        subprocess.run(
            [needs.program("dsrdump", "dcmtk"), tmp_path / name], check=True, capture_output=True
        )
    return made


@pytest.mark.parametrize("name", HEADERS)
def test_objects_are_valid_and_copy_the_patient_exactly(positive, chest, tmp_path, name):
    path = saved(film(chest, HEADERS[name]), tmp_path / "source")
    source = dcmread(path)
    for dataset in check_validity(positive, path, tmp_path).values():
        for keyword in {*ALWAYS_COPIED, "StudyInstanceUID", *HEADERS[name]}:
            assert (dataset[keyword].value or None) == (source.get(keyword) or None)


def test_objects_are_valid_for_every_vendors_chest_header(positive, data, tmp_path):
    paths = [*data.glob("dicom/*chest*.dcm"), *data.glob("dicom/charset*.dcm")]
    assert len(paths) == 11
    for path in paths:
        check_validity(positive, path, tmp_path)


@pytest.mark.parametrize("outcome", [Outcome.ABSTAIN, Outcome.NEGATIVE, Outcome.NOT_ASSESSED])
@pytest.mark.parametrize("report_class", ["comprehensive", "enhanced"])
def test_other_outcomes_and_enhanced_sr_are_valid(positive, tmp_path, outcome, report_class):
    source = dcmread(sample_path("RG1_J2KI.dcm"))
    made = objects(
        with_verdict(positive, outcome),
        source,
        report_class=report_class,
        image_for_every_outcome=True,
    )
    assert report_class in made["report"].SOPClassUID.name.lower()
    assert [errors(saved(dataset, tmp_path / "object")) for dataset in made.values()] == [
        set()
    ] * len(made)


def test_a_name_that_is_not_in_its_character_set_keeps_its_bytes(positive, chest):
    source = reread(film(chest, {"SpecificCharacterSet": "ISO_IR 192", "PatientID": b"M\xfcller"}))
    assert b"M\xfcller" in case_files(positive, source, ResultOptions())["report.dcm"]


def test_orthanc_files_everything_under_the_sources_patient_and_study(
    positive, chest, data, tmp_path
):
    paths = [
        saved(film(chest, attributes), tmp_path / name) for name, attributes in HEADERS.items()
    ]
    paths += [path for path in data.glob("dicom/*chest*.dcm") if "no_preamble" not in path.name]
    with running_orthanc(tmp_path / "orthanc") as orthanc:
        for path in paths:
            source = orthanc.json("/instances", path.read_bytes())
            files = case_files(positive, source_header(path), ResultOptions())
            for name in OBJECTS:
                ours = orthanc.json("/instances", files[name])
                assert (ours["ParentPatient"], ours["ParentStudy"]) == (
                    source["ParentPatient"],
                    source["ParentStudy"],
                )


def test_a_positives_report_says_it_all_and_is_unverified(positive, chest):
    source = frontal(chest)
    report = objects(positive, source)["report"]
    found = values(report)
    assert (report.ContentTemplateSequence[0].TemplateIdentifier, report.VerificationFlag) == (
        "1500",
        "UNVERIFIED",
    )
    assert referenced_instances(report) == {source.SOPInstanceUID}
    assert (found["19242006"], found["OUTCOME"], found["111001"]) == (
        "52101004",
        "POSITIVE",
        "AT-CXR Node",
    )
    assert found["122157"] == pytest.approx(positive.first_verdict.probability, abs=1e-4)
    assert found["DISTANCE"] == pytest.approx(positive.signals.distance, abs=1e-4)
    assert found["STEPS"].endswith("accept, POST_ACCEPT")
    for words in (
        "radiologist must still read",
        "Research use only",
        "not calibrated for this site",
    ):
        assert words in found["121106"]


def test_an_abstain_carries_its_suggestion_reason_and_priority(positive, chest):
    made = objects(with_verdict(positive, Outcome.ABSTAIN, Cause.UNSURE, True), frontal(chest))
    found = values(made["report"])
    assert (found["19242006"], found["SUGGESTION"], found["CAUSE"]) == (
        "373068000",
        "52101004",
        "UNSURE",
    )
    assert "The reason." in found["121106"]
    assert made["note"].ConceptNameCodeSequence[0].CodeValue == "128201"
    for dataset in made.values():
        assert dataset.SeriesDescription.startswith("AI REVIEW NEEDED")
        assert (dataset.RequestedProcedurePriority, dataset.ReportingPriority) == ("HIGH", "MEDIUM")
    assert len({dataset.SeriesInstanceUID for dataset in made.values()}) == 3


def test_a_negative_gets_only_a_report_which_changes_no_priority(positive, chest):
    made = objects(with_verdict(positive, Outcome.NEGATIVE, label=False), frontal(chest))
    assert list(made) == ["report"]
    assert made["report"].SeriesDescription.startswith("AI EDEMA NOT FLAGGED")
    assert "RequestedProcedurePriority" not in made["report"]
    assert "Covers pulmonary edema only" in values(made["report"])["121106"]


def test_a_site_chooses_its_prefixes_and_can_switch_the_heat_map_off(positive, chest):
    image = objects(
        positive, frontal(chest), heat_map=False, prefixes=Prefixes(positive="KI LUNGENOEDEM")
    )["image"]
    assert image.SeriesDescription == "KI LUNGENOEDEM (image)"
    assert (image.pixel_array[100:, :, 0] == image.pixel_array[100:, :, 2]).all()


def test_a_source_with_no_study_uid_still_gets_one_study(positive, chest):
    made = objects(positive, film(chest, {"StudyInstanceUID": None}))
    [study] = {dataset.StudyInstanceUID for dataset in made.values()}
    assert uid.UID(study).is_valid


def test_no_two_outcomes_or_causes_share_a_code():
    assert len({codes.private(name).value for name in (*Outcome, *Cause)}) == len(Outcome) + len(
        Cause
    )
