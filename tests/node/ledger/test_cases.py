from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from node.ledger.arrivals import Arrival
from node.ledger.cases import Cases, Planned
from node.ledger.database import REVISION, connect, open_ledger
from node.ledger.deliveries import Deliveries
from node.ledger.records import finished_runs
from node.ledger.tables import metadata
from pipeline.base.errors import SettingsError
from pipeline.base.verdict import Outcome
from tests.support.ledgers import completion
from tests.support.servers import on_both_databases

pytestmark = on_both_databases


class Clock:
    now = 0.0

    def __call__(self):
        self.now += 0.001
        return self.now


def done(outcome, *outbox):
    return completion(outcome, outbox=[Planned(*each) for each in outbox])


def arrival(fingerprint="f", instance_uid=""):
    return Arrival("MODALITY", "127.0.0.1", fingerprint, instance_uid)


@pytest.fixture
def cases(tmp_path, cluster):
    yield (made := Cases(open_ledger(tmp_path, cluster), Clock()))
    made.engine.dispose()


def test_the_migrations_make_the_tables_that_the_code_uses(cases):
    with cases.engine.connect() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []
        assert MigrationContext.configure(db).get_current_revision() == REVISION


def test_a_ledger_from_a_later_version_is_refused(cases, tmp_path, cluster):
    with cases.engine.begin() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SettingsError, match="later version"):
        open_ledger(tmp_path, cluster)


def test_a_worker_whose_lease_passed_on_cannot_commit(cases):
    cases.add("a", arrival())
    slow = cases.claim("slow", 10)
    assert cases.claim("other", 10) is None
    cases.clock.now += 11
    fresh = cases.claim("other", 10)
    assert not cases.finish(slow, done(Outcome.NEGATIVE, ("pacs", "report")))
    assert cases.finish(fresh, done(Outcome.POSITIVE, ("pacs", "report")))
    assert not cases.finish(fresh, done(Outcome.NEGATIVE))
    assert [delivery.outcome for delivery in Deliveries(cases.engine).due("pacs", 9)] == [
        "positive"
    ]


def test_a_verdict_is_never_recorded_without_its_deliveries(cases):
    cases.add("a", arrival())
    with pytest.raises(sa.exc.IntegrityError):
        cases.finish(
            cases.claim("w", 10), done(Outcome.POSITIVE, ("pacs", "report"), ("pacs", "report"))
        )
    assert finished_runs(cases.engine) == []


def test_workers_with_their_own_connections_never_share_a_case(cases, tmp_path, cluster):
    for number in range(40):
        cases.add(str(number), arrival())

    def drain(name):
        mine = Cases(connect(tmp_path, cluster))
        return [lease.case_id for lease in iter(lambda: mine.claim(name, 600), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [int(case) for each in pool.map(drain, "wxyz") for case in each]
    assert sorted(claimed) == list(range(40))


def test_only_a_crash_counts_against_an_image(cases):
    cases.add("a", arrival())
    cases.claim("w", 10)
    assert cases.release("someone else", crashed=True) == 0
    cases.release(crashed=False)
    assert cases.claim("w", 10).crashes == 0
    cases.release("w", crashed=True)
    assert cases.claim("w", 10).crashes == 1


def test_a_worker_that_dies_before_it_has_read_the_image_is_not_held_against_it_twice(cases):
    cases.add("a", arrival())
    for _ in range(4):  # as on a mount that hangs
        cases.claim("w", 10)
        cases.release("w", crashed=True)
    lease = cases.claim("w", 10)
    assert lease.crashes == 1
    cases.note_image_read(lease)
    cases.release("w", crashed=True)
    assert cases.claim("w", 10).crashes == 2


def test_a_repeat_is_one_case_and_a_changed_instance_is_another(cases):
    sent = [("a", "first"), ("b", "first"), ("c", "corrected"), ("d", "first")]
    assert [cases.add(case, arrival(fingerprint, "1.2")) for case, fingerprint in sent] == [
        "a",
        "a",
        "c",
        "d",
    ]


def test_an_instance_that_reaches_four_receivers_at_once_is_one_case(cases, tmp_path, cluster):
    receivers = [Cases(connect(tmp_path, cluster)) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for uid in map(str, range(15)):
            assert (
                len(set(pool.map(lambda r, u=uid: r.add(uuid4().hex, arrival("f", u)), receivers)))
                == 1
            )
