"""Elements with an invalid VR."""

import struct
import zlib

import pytest
from pydicom import Dataset, uid
from pydicom.tag import Tag

from pipeline.ingest.sources import source_header
from tests.pipeline.ingest.odd import shown, worst
from tests.support.films import encoded, twelve_bit


def film(chest):
    image, item = twelve_bit(chest, PatientID="KEPT"), Dataset()
    item.CodeMeaning = "Chest"
    image.AnatomicRegionSequence = [item]
    image.add_new(0x00090010, "LO", "VENDOR")
    image.add_new(0x00091001, "OB", b"private!")
    image.add_new(0x00091002, "SH", "private")
    return image


def with_vr(content, key, vr):
    at = content.index(struct.pack("<HH", Tag(key).group, Tag(key).element)) + 4
    return content[:at] + vr + content[at + 2 :]


def assert_whole(path, chest):
    assert worst(shown(path).pixels, chest) == 0
    header = source_header(path)
    assert (header.PatientID, header.AnatomicRegionSequence[0].CodeMeaning) == ("KEPT", "Chest")


@pytest.mark.parametrize("vr", [b"--", b"\0\0", b"us", b"ZZ"])
@pytest.mark.parametrize(
    "key",
    [
        *("ImplementationVersionName", "SOPClassUID", "PatientID", "Rows", "WindowWidth"),
        *("AnatomicRegionSequence", "CodeMeaning", "PixelData", 0x00091001, 0x00091002),
    ],
)
def test_an_invalid_vr_costs_nothing(chest, tmp_path, key, vr):
    (tmp_path / "a").write_bytes(with_vr(encoded(film(chest)), key, vr))
    assert_whole(tmp_path / "a", chest)


def test_several_invalid_vrs_in_a_row(chest, tmp_path):
    (tmp_path / "a").write_bytes(encoded(film(chest)).replace(b"US\2\0", b"??\2\0"))
    assert_whole(tmp_path / "a", chest)


def test_one_implicit_element_among_explicit_ones(chest, tmp_path):
    (tmp_path / "a").write_bytes(encoded(film(chest)).replace(b"LO\4\0KEPT", b"\4\0\0\0KEPT"))
    assert_whole(tmp_path / "a", chest)


def test_an_invalid_vr_in_a_deflated_file(chest, tmp_path):
    image = film(chest)
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    content = encoded(image)
    start = 144 + int.from_bytes(content[140:144], "little")
    inflated = with_vr(zlib.decompress(content[start:], wbits=-15), "Rows", b"--")
    (tmp_path / "a").write_bytes(content[:start] + zlib.compress(inflated, wbits=-15))
    assert_whole(tmp_path / "a", chest)
