"""Files built from other DICOM toolkits' bug reports, against their clean twins."""

import csv

from pipeline.ingest.eligibility import check_header
from pipeline.ingest.eligibility_rules import EligibilityRules
from pipeline.ingest.sources import open_source
from tests.pipeline.ingest.odd import shown, worst


def test_every_odd_file_gives_its_right_result(data):
    with (data / "odd/expected.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert len(rows) >= 16
    for row in rows:
        path, right = data / "odd" / row["file"], row["the right result"]
        skip = check_header(open_source(path).header, EligibilityRules()).skip
        assert bool(skip) == (right == "skipped"), path.name
        if right.startswith("that of "):
            # The files with a LUT store the square of each level, which loses the darkest two.
            twin = shown(data / "odd" / right.removeprefix("that of "))
            assert worst(shown(path).pixels, twin.pixels) <= 2, path.name
        elif not skip:
            assert shown(path).pixels.shape == (512, 512), path.name
