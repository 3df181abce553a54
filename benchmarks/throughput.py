"""Images an hour from a backlog, with one worker and with two: `python -m benchmarks.throughput`.

With a number, it instead follows one worker's memory over that many images.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks import data
from benchmarks.served import Served, as_dx, free_port, write_config
from node.demo.archive import running_archive
from node.intake.admission import Admission
from node.ledger.cases import Cases
from node.ledger.database import open_ledger
from node.storage.spool import Spool
from pipeline.ingest.sources import read_radiograph

_JUDGED = r" in \d+\.\d+ s\. "
_BACKLOG = 134


@contextmanager
def draining(images: int, workers: int, size: int) -> Iterator[Served]:
    """A node that starts with a backlog of NIH test films, and sends its results to an archive."""
    with tempfile.TemporaryDirectory() as scratch, running_archive(lambda _: 0) as pacs:
        spool, films = Spool(Path(scratch, "data")), data.nih().test[::3]
        spool.clear_incoming()
        admission = Admission(spool, Cases(open_ledger(spool.root)), lambda: None)
        for number in range(images):
            image = as_dx(
                read_radiograph(films[number % len(films)].path).pixels,
                size if number % 100 else 2500,
            )
            image.save_as(file := admission.new_file(), enforce_file_format=True)
            admission.admit(file, "ROOM", "127.0.0.1")
        node = Served(write_config(Path(scratch), free_port(), pacs, f"workers = {workers}"))
        try:
            assert node.wait_for("is ready", workers)
            yield node
        finally:
            node.stop()


def images_an_hour(workers: int) -> float:
    with draining(_BACKLOG, workers, 2500) as node:
        before, started = node.count(_JUDGED), time.perf_counter()
        assert node.wait_for(_JUDGED, _BACKLOG, 600)
        return 3600 * (_BACKLOG - before) / (time.perf_counter() - started)


def memory(images: int) -> Iterator[tuple[int, str, str]]:
    with draining(images, 1, 512) as node:
        processes = [psutil.Process(pid) for pid in (*node.workers().values(), node.process.pid)]
        for done in (images // 25, images // 5, images // 2, images):
            assert node.wait_for(_JUDGED, done, 3600)
            worker, receiver = (
                f"{process.memory_info().rss / 1e6:.0f} MB" for process in processes
            )
            yield done, worker, receiver


if __name__ == "__main__":
    if sys.argv[1:]:
        data.print_table(("After images", "Worker", "Receiver"), memory(int(sys.argv[1])))
    else:
        rounds = [(images_an_hour(1), images_an_hour(2)) for _ in range(3)]
        one, two = map(statistics.median, zip(*rounds, strict=True))
        data.print_table(
            ("Workers", "Images an hour", "Ratio"),
            [(1, f"{one:,.0f}", ""), (2, f"{two:,.0f}", f"{two / one:.2f}")],
        )
