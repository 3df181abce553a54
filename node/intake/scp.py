"""The Storage SCP."""

import logging

from pynetdicom import _config, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from node.config import NodeSettings
from node.intake.admission import Admission
from node.network import application_entity, tune_socket
from pipeline.errors import SettingsError, describe
from pipeline.ingest.decoding import DECODABLE_SYNTAXES

log = logging.getLogger(__name__)

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700  # makes the sender try again
MAX_ASSOCIATIONS = 100
_IDLE_SECONDS = 60


class StorageScp:
    def __init__(self, settings: NodeSettings, admission: Admission) -> None:
        self._admission = admission
        # Take every storage class, private ones too: a PACS retries a refused object for ever.
        _config.UNRESTRICTED_STORAGE_SERVICE = True
        self._entity = application_entity(settings.ae_title, _IDLE_SECONDS)
        self._entity.maximum_associations = MAX_ASSOCIATIONS
        self._entity.add_supported_context(Verification)
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, tune_socket),
            (evt.EVT_REQUESTED, _prefer_lossless),
            (evt.EVT_C_STORE, self._store),
        ]
        try:
            server = self._entity.start_server(
                (settings.host, settings.port), block=False, evt_handlers=handlers
            )
        except OSError as error:
            raise SettingsError(
                f"cannot listen on {settings.host}:{settings.port}: {error.strerror}; "
                "change node.host or node.port, or stop the program that holds the port"
            ) from error
        assert server
        self.port: int = server.server_address[1]

    def stop(self) -> None:
        self._entity.shutdown()

    def _store(self, event: evt.Event) -> int:
        file, peer = self._admission.new_file(), event.assoc.requestor
        try:
            file.write_bytes(event.encoded_dataset())
            self._admission.admit(file, sender=peer.ae_title, origin=peer.address)
        except Exception as error:
            log.error("an image was refused, and its sender told to try again: %s", describe(error))
            file.unlink(missing_ok=True)
            return OUT_OF_RESOURCES
        return SUCCESS


def _prefer_lossless(event: evt.Event) -> None:
    """The unrestricted service takes the first syntax offered, so put the best one first."""
    rank: dict[object, int] = {syntax: place for place, syntax in enumerate(DECODABLE_SYNTAXES)}
    for context in event.assoc.requestor.requested_contexts:
        context.transfer_syntax = sorted(
            context.transfer_syntax, key=lambda s: rank.get(s, len(rank))
        )
