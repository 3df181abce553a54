"""A small receiving archive that stands in for a PACS."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydicom import Dataset
from pynetdicom import evt

from node.delivery.dicom import SENT_CLASSES
from node.net.association import SENT_SYNTAXES
from node.net.entity import application_entity
from node.net.hardening import harden

AE_TITLE = "ARCHIVE"


@contextmanager
def running_archive(store: Callable[[Dataset], int], port: int = 0) -> Iterator[int]:
    """Listen on loopback, and yield the port. `store` returns the C-STORE status."""

    def receive(event: evt.Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        return store(dataset)

    entity = application_entity(AE_TITLE, 30)
    for sop_class in SENT_CLASSES:
        entity.add_supported_context(sop_class, SENT_SYNTAXES)
    handlers: list[evt.EventHandlerType] = [
        (evt.EVT_CONN_OPEN, harden),
        (evt.EVT_C_STORE, receive),
    ]
    server = entity.start_server(("127.0.0.1", port), block=False, evt_handlers=handlers)
    assert server
    try:
        yield server.server_address[1]
    finally:
        entity.shutdown()
