"""SIGKILL at random moments, while senders push images: `python -m benchmarks.kills IMAGES KILLS`."""

import hashlib
import os
import random
import signal
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
from pydicom import Dataset

from benchmarks import data
from benchmarks.served import Served, chest, free_port, write_config
from node.demo.archive import running_archive
from node.demo.modality import push, wrap_as_dx
from node.ledger.backlog import is_idle
from node.ledger.database import existing_ledger
from node.ledger.records import finished_runs

SENDERS = 4
_ACTIVITY = r"received|stored at| in \d+\.\d+ s"


@dataclass
class Tally:
    acknowledged: set[str] = field(default_factory=set)
    """By study, since each image has its own."""
    results: dict[tuple[str, str], set[str]] = field(default_factory=lambda: defaultdict(set))
    """The hashes of what the archive got, by study and modality."""
    copies: int = 0
    kills: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    stopped_cleanly: bool = False

    @property
    def lost(self) -> set[str]:
        """A raised study also needs its image and its note."""
        raised = {study for study, modality in self.results if modality != "SR"}
        wanted = {(study, modality) for study in raised for modality in ("OT", "KO")}
        wanted |= {(study, "SR") for study in self.acknowledged}
        return {study for study, _ in wanted - self.results.keys()}

    @property
    def with_two_results(self) -> set[str]:
        return {study for (study, _), hashes in self.results.items() if len(hashes) > 1}


def run(folder: Path, images: int, kills: int, seed: int = 0) -> Tally:
    tally, port, rng = Tally(), free_port(), random.Random(seed)
    # Images are let go between the kills, so that every kill finds work in hand.
    permits, given_up, pixels = threading.Semaphore(0), threading.Event(), chest(460, 488)

    def store(result: Dataset) -> int:
        tally.copies += 1
        content = f"{result.SOPInstanceUID} {result.SeriesDescription}".encode() + result.get(
            "PixelData", b""
        )
        tally.results[result.StudyInstanceUID, result.Modality].add(
            hashlib.sha256(content).hexdigest()
        )
        return 0

    def send(number: int) -> None:
        permits.acquire()
        film = np.ascontiguousarray(np.rot90(pixels, 2) if number % 4 == 0 else pixels)
        image = wrap_as_dx(film, BodyPartExamined="CHEST", ViewPosition="PA")
        while not given_up.is_set():
            with suppress(OSError, RuntimeError):
                if push(image, port) == 0:
                    tally.acknowledged.add(image.StudyInstanceUID)
                    return
            given_up.wait(0.2)  # as a modality retries

    with running_archive(store) as pacs, ThreadPoolExecutor(SENDERS) as senders:
        config = write_config(folder, port, pacs)
        node, sending = Served(config), [senders.submit(send, number) for number in range(images)]
        try:
            for turn in range(kills):
                node = _kill_once(
                    node,
                    config,
                    rng,
                    tally,
                    permits,
                    images * (turn + 1) // kills - images * turn // kills,
                )
            for future in sending:
                future.result(600)
            ledger = existing_ledger(folder / "data")
            while not is_idle(ledger) and node.process.poll() is None:
                node.wait_for(_ACTIVITY, node.count(_ACTIVITY) + 1, 2)
            tally.outcomes.update(run.lead.outcome for run in finished_runs(ledger) if run.lead)
        finally:
            given_up.set()
            permits.release(images)
            tally.stopped_cleanly = node.stop() and node.process.returncode == 0
    return tally


def _kill_once(
    node: Served,
    config: Path,
    rng: random.Random,
    tally: Tally,
    permits: threading.Semaphore,
    images: int,
) -> Served:
    victim = rng.choice(("worker", "node", "node and worker"))
    if victim != "node" or rng.random() < 0.8:  # else it may still be starting
        assert node.wait_for("is ready", node.count("died or hung") + 1), "".join(node.lines)
    seen = node.count(_ACTIVITY)
    permits.release(images)
    node.wait_for(_ACTIVITY, seen + rng.randint(1, 2 * images), 5)
    threading.Event().wait(rng.uniform(0, 0.1))
    tally.kills[victim] += 1
    if victim == "worker":
        deaths = node.count("died or hung")
        os.kill(*node.workers().values(), signal.SIGKILL)  # type: ignore[call-arg]
        assert node.wait_for("died or hung", deaths + 1)
        return node
    children = psutil.Process(node.process.pid).children() if victim == "node and worker" else []
    node.process.kill()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    node.process.wait()
    return Served(config)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = run(Path(scratch), *map(int, sys.argv[1:] or (1000, 200)))
    figures = {
        "Kills": dict(found.kills),
        "Images acknowledged": len(found.acknowledged),
        "Recorded outcomes": {str(outcome): count for outcome, count in found.outcomes.items()},
        "Lost": len(found.lost),
        "With two different results": len(found.with_two_results),
        "Objects stored again, unchanged": found.copies - len(found.results),
    }
    data.print_table(("", "Count"), figures.items())
