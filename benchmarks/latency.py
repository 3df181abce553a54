"""From an image's last byte to its report being stored, on an idle node.

An argument N takes every Nth test film.
"""

import queue
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset
from pynetdicom import build_context, evt
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.served import Served, as_dx, free_port, write_config
from dicom_out.objects import gets_image, gets_note
from dicom_out.options import ResultOptions
from node.demo.archive import running_archive
from node.net.entity import application_entity
from node.net.hardening import harden
from pipeline.ingest.sources import read_radiograph
from pipeline.triage import Pipeline

_AS_INIT_WRITES = "[triage]\nall_findings = true\nexplain.whiteness_index = false"


def last_byte_sent(image: Dataset, port: int) -> float:
    sent: list[float] = []
    handlers: list[evt.EventHandlerType] = [
        (evt.EVT_CONN_OPEN, harden),
        (evt.EVT_DATA_SENT, lambda _: sent.append(time.perf_counter())),
    ]
    context = build_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
    association = application_entity("ROOM", 30).associate(
        "127.0.0.1", port, [context], evt_handlers=handlers
    )
    assert association.send_c_store(image).Status == 0
    moment = sent[-1]
    association.release()
    return moment


def measure(folder: Path, every: int) -> dict[str, list[tuple[float, float]]]:
    """By urgency: through the node, and the bare decode, radiomics and network passes of the same film."""
    stored: queue.Queue[float] = queue.Queue()
    pipeline, port, times = Pipeline(), free_port(), defaultdict(list)

    def store(result: Dataset) -> int:
        if result.Modality == "SR":
            stored.put(time.perf_counter())
        return 0

    pipeline.exercise()
    with running_archive(store) as pacs:
        node, objects = Served(write_config(folder, port, pacs, _AS_INIT_WRITES)), 0
        try:
            assert node.wait_for("is ready")
            for place, example in enumerate(data.nih().test[::every]):
                image = as_dx(read_radiograph(example.path).pixels, 2500)
                image.save_as(file := folder / "film.dcm", enforce_file_format=True)
                started = time.perf_counter()
                run = pipeline.examine(file)
                bare, sent = time.perf_counter() - started, last_byte_sent(image, port)
                pair = (stored.get(timeout=60) - sent, bare)
                for name in (run.urgency, "all", *(["the first image"] if place == 0 else [])):
                    times[str(name)].append(pair)
                objects += 1 + gets_image(run, ResultOptions()) + gets_note(run)
                node.wait_for(" stored at", objects)
        finally:
            node.stop()
    return dict(sorted(times.items()))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    threadpool_limits(1)
    every = int(sys.argv[1]) if sys.argv[1:] else 3
    with tempfile.TemporaryDirectory() as scratch:
        found = {
            name: 1000 * np.array(pairs) for name, pairs in measure(Path(scratch), every).items()
        }
    data.print_table(
        ("Urgency", "Films", "p50", "p99", "Bare sum, p50", "Added, p50"),
        (
            [
                name,
                len(ms),
                *(
                    f"{v:.0f} ms"
                    for v in (
                        *np.percentile(ms[:, 0], (50, 99)),
                        np.median(ms[:, 1]),
                        np.median(ms[:, 0] - ms[:, 1]),
                    )
                ),
            ]
            for name, ms in found.items()
        ),
    )
