"""What `test_confined.py` runs inside its namespaces: `python -m tests.support.confined STEP FOLDER`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
from pydicom import dcmread

from node.demo.modality import push
from node.intake.admission import Admission
from node.ledger.cases import Cases
from node.ledger.database import open_ledger
from node.storage.spool import Spool
from tests.support.command import ATCXR, started
from tests.support.nodes import archive, config_file
from tests.support.wire import listening

NODE_PORT, PACS_PORT = 11112, 4242  # no other program is in the namespace


def watched(record):
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    return ["strace", "--follow-forks", "--seccomp-bpf", "-e", calls, "-s", "0", "-o", record]


def serve_and_triage(folder):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    environment["HOME"] = str(folder / "home")
    more = f'[console]\nport = 8080\n[triage]\nbundle = "{folder}/bundle"\n'
    config = config_file(folder, NODE_PORT, PACS_PORT, more)
    command = [*watched(folder / "serve.calls"), *ATCXR, "serve", "--config", config]
    with archive(port=PACS_PORT) as kept, started(command, "listening", env=environment) as node:
        [served] = psutil.Process(node.process.pid).children()
        try:
            assert push(dcmread(folder / "film.dcm"), NODE_PORT) == 0
            kept.wait_for(3)
        finally:
            served.send_signal(signal.SIGTERM)
        assert node.wait_for_end()
    triage = [*ATCXR, "triage", folder / "film.dcm", "--config", config, "--out", folder / "out"]
    subprocess.run([*watched(folder / "triage.calls"), *triage], env=environment, check=True)


def send_to_bad_folders(folder):
    """Prints the status that a sender gets from each, and from the folder once it is mended."""
    film, statuses = dcmread(folder / "film.dcm"), {}
    (spool := Spool(folder / "data")).clear_incoming()
    admission = Admission(spool, Cases(open_ledger(spool.root)), lambda: None)
    with listening(admission) as scp:
        for name in ("incoming/node", "receipts", "spool"):
            for fault, options in {"read-only": "ro", "full": "size=4k,nr_inodes=1"}.items():
                (spool.root / name).mkdir(exist_ok=True)
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", options, "x", spool.root / name], check=True
                )
                statuses[f"{fault} {name}"] = push(film, scp.port)
                subprocess.run(["umount", spool.root / name], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "x", spool.incoming], check=True)
        statuses["full half way"] = push(film, scp.port)
        subprocess.run(["umount", spool.incoming], check=True)
        statuses["mended"] = push(film, scp.port)
    print(json.dumps(statuses))


if __name__ == "__main__":
    subprocess.run([os.environ["IP"], "link", "set", "lo", "up"], check=True)
    globals()[sys.argv[1]](Path(sys.argv[2]))
