"""Telling the workers of other hosts that a case waits. A lost hint loses nothing."""

import logging
import threading
import time

import sqlalchemy as sa
from celery import Celery

from node.config.cluster import ClusterSettings
from node.ledger.backlog import claimable, shorten_leases
from pipeline.base.errors import describe

log = logging.getLogger(__name__)

TASK = "atcxr.work"
_REMIND_SECONDS = 2
_MOST_AT_ONCE = 64


def celery_app(cluster: ClusterSettings) -> Celery:
    app = Celery("atcxr", broker=cluster.broker(), set_as_current=False)
    app.conf.update(
        broker_use_ssl=cluster.broker_tls(),
        task_default_queue="atcxr",
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={"socket_connect_timeout": 5, "socket_timeout": 30},
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
    )
    return app


class Hints:
    """Its own thread, so that a sender's answer never waits for Redis."""

    def __init__(self, cluster: ClusterSettings, ledger: sa.Engine, lease_seconds: float) -> None:
        self.wake = threading.Event()
        self._app, self._ledger, self._lease_seconds = celery_app(cluster), ledger, lease_seconds

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.wake.clear()
            try:
                self._top_up()
            except Exception as error:
                log.warning("workers cannot be told of waiting cases: %s", describe(error))
                stop.wait(_REMIND_SECONDS)
            self.wake.wait(_REMIND_SECONDS)
        self._app.close()

    def _top_up(self) -> None:
        """As many hints are kept queued as there are cases to claim."""
        with self._ledger.begin() as db:
            shorten_leases(db, time.time(), self._lease_seconds)
        if not (waiting := claimable(self._ledger, time.time(), _MOST_AT_ONCE)):
            return
        with self._app.producer_or_acquire() as producer:
            producer.connection.ensure_connection(max_retries=0)
            queued = producer.channel.client.llen(self._app.conf.task_default_queue)
            for _ in range(waiting - queued):
                self._app.send_task(TASK, producer=producer)
