"""A node's parts without its threads and processes, so that a test takes each step itself."""

import threading
import time

import sqlalchemy as sa

from node.delivery.outbox import Outbox
from node.delivery.senders import sender_for
from node.intake.admission import Admission
from node.ledger.cases import Cases
from node.ledger.database import open_ledger
from node.ledger.deliveries import Deliveries
from node.ledger.records import finished_runs
from node.ledger.tables import deliveries
from node.storage.spool import Spool
from node.workers.work import Worker
from tests.support.films import saved
from tests.support.ledgers import case_row, flat


class Rig:
    def __init__(self, config, pipeline):
        self.config, self.spool, self.ahead = config, Spool(config.node.data_dir), 0
        self.spool.root.mkdir(exist_ok=True)
        self.spool.clear_incoming()
        self.ledger = open_ledger(self.spool.root, config.cluster)
        self.cases = Cases(self.ledger, self.clock)
        self.deliveries = Deliveries(self.ledger, self.clock)
        self.admission = Admission(self.spool, self.cases, lambda: None, 0, config.is_shadowed)
        self.worker = Worker("test", config, pipeline, self.cases)

    def clock(self):
        return time.time() + self.ahead

    def admit(self, film, sender="MODALITY"):
        file = self.admission.new_file()
        file.write_bytes(film) if isinstance(film, bytes) else saved(film, file)
        return self.admission.admit(file, sender, "127.0.0.1")

    def work(self):
        while self.worker.work_once():
            pass

    def triage(self, film, sender="MODALITY"):
        case_id = self.admit(film, sender)
        self.work()
        return case_row(self.ledger, case_id)

    def send(self, times=1):
        """Each destination's turn, with the clock moved past any back-off."""
        for _ in range(times):
            self.ahead += self.config.retry.longest_seconds
            for destination in self.config.resolved_destinations:
                sender = sender_for(destination, self.config, self.deliveries)
                outbox = Outbox(
                    destination.name, sender, self.deliveries, self.config.retry, lambda: None
                )
                outbox.send_due(threading.Event())
        return self.states()

    def rows(self):
        with self.ledger.connect() as db:
            return db.execute(sa.select(deliveries).order_by(deliveries.c.id)).all()

    def results(self):
        return list(map(flat, finished_runs(self.ledger)))

    def states(self):
        return [row.state for row in self.rows()]
