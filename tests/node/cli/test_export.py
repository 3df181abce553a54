import csv
import time

from tests.support.command import atcxr
from tests.support.ledgers import add_result
from tests.support.nodes import config_file


def test_the_table_is_private_and_tells_each_positives_change(five, tmp_path):
    ledger, out, now = five().ledger, tmp_path / "new" / "cases.csv", time.time()
    for days, outcome in ((9, "positive"), (8, "negative"), (0, "positive"), (0.1, "positive")):
        ago, film = days * 86400, {"patient_id": "P", "accession": f"A{days}"}
        add_result(ledger, outcome, ago=ago, taken_at=now - ago, **film)

    def exported(*more):
        ran = atcxr("export", "--out", out, "--config", config_file(tmp_path, 0, 1), *more)
        assert ran.code == 0, ran.err
        rows = csv.DictReader(out.read_text("utf-8-sig").splitlines())
        return {row["accession"]: row["edema_change"] for row in rows}

    assert exported() == {"A9": "no_prior", "A8": "", "A0.1": "no_prior", "A0": "known"}
    two_days_ago = time.strftime("%Y-%m-%d", time.localtime(now - 2 * 86400))
    assert exported("--from", two_days_ago).keys() == {"A0", "A0.1"}
    assert (out.stat().st_mode & 0o777, list(out.parent.iterdir())) == (0o600, [out])
