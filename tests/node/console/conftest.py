import socket

import pytest
from fastapi.testclient import TestClient

from node.console.app import console_app
from tests.support.nodes import pacs


@pytest.fixture
def console(rig):
    """A node's parts, and a client of its console. Its DICOM port listens, and its PACS is down."""
    with socket.create_server(("127.0.0.1", 0)) as listening:

        def make(address="127.0.0.1", node=None, retention=None, **settings):
            node = {"port": listening.getsockname()[1], **(node or {})}
            made = rig(pacs(1), node=node, console=settings, retention=retention or {})
            app = console_app(made.config, made.ledger)
            return made, TestClient(app, "http://127.0.0.1:8112", client=(address, 50000))

        yield make
