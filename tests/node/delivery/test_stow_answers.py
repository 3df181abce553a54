"""What each answer to STOW-RS means."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.node.delivery.test_dicomweb import web
from tests.support.nodes import archive, pacs


def item(uid, reason=None):
    failure = {"00081197": {"vr": "US", "Value": [reason]}} if reason else {}
    return {"00081155": {"vr": "UI", "Value": [uid]}, **failure}


def answer(stored=(), failed=()):
    sequences = {"00081199": stored, "00081198": failed}
    return json.dumps({tag: {"vr": "SQ", "Value": items} for tag, items in sequences.items()})


XML = """<?xml version="1.0"?><NativeDicomModel xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM">
<DicomAttribute tag="00081199" vr="SQ"><Item number="1"><DicomAttribute tag="00081155" vr="UI">
<Value number="1">OURS</Value></DicomAttribute></Item></DicomAttribute></NativeDicomModel>"""


@contextmanager
def service(status, body):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.replace("OURS", server.uid).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


ANSWERS = {
    "stored": (200, answer([item("OURS")]), "stored"),
    "stored with a warning": (202, answer([item("OURS")]), "stored"),
    "stored, in XML": (200, XML, "stored"),
    "both sequences empty": (200, answer(), "pending"),
    "another instance": (200, answer([item("1.2.3")]), "pending"),
    "no body": (200, "", "pending"),
    "other JSON": (200, '{"00081199": [1]}', "pending"),
    "a duplicate": (409, answer(failed=[item("OURS", 0x0111)]), "stored"),
    "Azure's duplicate": (409, answer(failed=[item("OURS", 45070)]), "stored"),
    "Azure is still storing it": (409, answer(failed=[item("OURS", 45071)]), "pending"),
    "out of resources": (409, answer(failed=[item("OURS", 0xA700)]), "pending"),
    "a processing failure": (200, answer(failed=[item("OURS", 0x0110)]), "pending"),
    "a class that it lacks": (409, answer(failed=[item("OURS", 0x0122)]), "parked"),
    "a conflict with no reason": (409, "", "parked"),
}


@pytest.mark.parametrize(("status", "body", "state"), ANSWERS.values(), ids=ANSWERS)
def test_only_an_answer_that_names_our_object_counts_as_stored(
    five, marked_film, status, body, state
):
    with service(status, body) as server:
        node = five(web(f"http://127.0.0.1:{server.server_port}"), retry={"max_refusals": 1})
        node.triage(marked_film())
        server.uid = node.rows()[0].object_uid
        assert node.send() == [state]


def test_a_duplicate_by_c_store_is_stored(five, marked_film):
    with archive(lambda _: 0x0111) as kept:
        node = five(pacs(kept.port))
        node.triage(marked_film())
        assert node.send() == ["stored"]
