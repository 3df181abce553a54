"""Configs, and an archive that can be waited on."""

import threading
from contextlib import contextmanager

from node.config.sections import Config
from node.demo.archive import running_archive


def pacs(port, **settings):
    return {
        "name": "pacs",
        "kind": "dicom",
        "ae_title": "PACS",
        "host": "127.0.0.1",
        "port": port,
        **settings,
    }


def config(folder, *destinations, node=None, **sections):
    content = {
        "node": {"port": 0, **(node or {})},
        "retry": {"first_seconds": 0.05, "longest_seconds": 0.2},
        "destinations": destinations,
        **sections,
    }
    return Config.model_validate(content, context={"folder": folder})


def config_file(folder, port, pacs_port, more=""):
    """The config that the README shows."""
    (folder / "atcxr.toml").write_text(f"""
[node]
ae_title = "ATCXR"
host = "127.0.0.1"
port = {port}
data_dir = "data"

[[destinations]]
name = "pacs"
kind = "dicom"
ae_title = "PACS"
host = "127.0.0.1"
port = {pacs_port}
{more}""")
    return folder / "atcxr.toml"


class Archive:
    def __init__(self, answer):
        self.offered, self.stored, self.port = [], [], None
        self._answer, self._changed = answer, threading.Condition()

    def store(self, dataset):
        with self._changed:
            self.offered.append(dataset)
            status = self._answer(dataset)
            if status == 0 or status >> 12 == 0xB:
                self.stored.append(dataset)
            self._changed.notify_all()
        return status

    def wait_for(self, count):
        self.wait_until(lambda stored: len(stored) >= count)

    def wait_until(self, condition):
        with self._changed:
            assert self._changed.wait_for(lambda: condition(self.stored), 180)


@contextmanager
def archive(answer=lambda _: 0, port=0):
    kept = Archive(answer)
    with running_archive(kept.store, port) as kept.port:
        yield kept
