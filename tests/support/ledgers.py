"""Cases written straight to a ledger, for tests that need many and no pixels."""

import time
import uuid

from node.ledger.arrivals import Arrival
from node.ledger.cases import Cases, Completion
from pipeline.base.verdict import Cause, Outcome, Verdict


def add_result(ledger, outcome, *, ago=0, probability=None, far=None, calibration=None, **arrival):
    cases, case_id = Cases(ledger, lambda: time.time() - ago), uuid.uuid4().hex
    cases.add(case_id, Arrival("ROOM", "", case_id, **{"device": "ROOM", **arrival}))
    if outcome:
        verdict = Verdict(Outcome(outcome), Cause.ACCEPTED, "A reason.", probability=probability)
        cases.finish(cases.claim("test", 60), Completion(verdict, far, calibration=calibration))
    return case_id
