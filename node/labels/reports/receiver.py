"""Takes HL7 messages from a RIS, and acknowledges a report only once it is stored."""

import logging
import shutil
import time

import sqlalchemy as sa

from node.config.report_phrases import ReportPhrases, load_phrases
from node.config.sections import Config
from node.intake.access import Rejections
from node.intake.mllp import MllpServer
from node.labels.reports.final_report import store
from node.labels.reports.hl7_text import MessageError, Segment, acknowledgement, header, segments
from node.labels.reports.oru import final_reports
from node.ledger.cases import Cases
from node.logs import with_frames

log = logging.getLogger(__name__)

_UNSUPPORTED, _INTERNAL = 200, 207


def report_server(config: Config, ledger: sa.Engine) -> MllpServer:
    rejections = Rejections(Cases(ledger).note)
    return MllpServer(config, ReportReceiver(config, ledger, rejections), rejections)


class ReportReceiver:
    def __init__(self, config: Config, ledger: sa.Engine, rejections: Rejections) -> None:
        self._settings, self._node = config.reports, config.node
        self._ledger, self._rejections = ledger, rejections
        phrases = config.reports.phrases
        self._phrases = load_phrases(phrases) if phrases else ReportPhrases()

    def __call__(self, block: bytes, address: str, complete: bool) -> bytes:
        """The answer to a message, or to the start of one that was over the limit."""
        msh = None
        try:
            msh = header(block)
            self._check(msh, complete)
            self._store(block, msh, address)
        except MessageError as error:
            fault = error
        except Exception as error:
            log.error("a report was not stored: %s", with_frames(error))
            fault = MessageError(_INTERNAL, "the node cannot store it now; send it again")
        else:
            return acknowledgement(msh, "A")
        self._rejections.turn_away(address, f"an HL7 report: {fault}")
        return acknowledgement(msh, "R" if fault.code >= _UNSUPPORTED else "E", fault)

    def _check(self, msh: Segment, complete: bool) -> None:
        senders = self._settings.allowed_senders or self._node.allowed_ae_titles
        if senders and msh.value(3).upper() not in map(str.upper, senders):
            raise MessageError(_INTERNAL, "its MSH-3 is not in reports.allowed_senders")
        if msh.value(9).upper() != "ORU":
            raise MessageError(_UNSUPPORTED, "this port takes only ORU messages")
        if not complete:
            limit = self._settings.max_message_mb
            raise MessageError(102, f"it is over reports.max_message_mb, which is {limit} MiB")
        if shutil.disk_usage(self._node.data_dir).free < self._node.min_free_mb * 2**20:
            raise MessageError(_INTERNAL, "the node's disk is nearly full; send it again later")

    def _store(self, block: bytes, msh: Segment, address: str) -> None:
        body = segments(block, msh, self._settings.character_set)
        found, fault = final_reports(body, self._settings)
        if found and (new := store(self._ledger, time.time(), address, found, self._phrases)):
            log.info("reports stored from %s: %d", address, new)
        if fault:
            raise fault
