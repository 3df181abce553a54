import pytest

from node.intake.admission import Admission
from node.intake.spool import Spool
from node.ledger.cases import Cases
from node.ledger.database import open_ledger


@pytest.fixture
def admission(tmp_path):
    spool = Spool(tmp_path)
    spool.clear_incoming()
    return Admission(spool, Cases(open_ledger(tmp_path)), lambda: None)


@pytest.fixture
def admitted(admission):
    """The spooled files of the cases that have arrived since the last call."""
    return lambda: [
        admission.spool.image(lease.case_id)
        for lease in iter(lambda: admission.cases.claim("test", 600), None)
    ]
