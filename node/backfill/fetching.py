"""Retrieving one series, by C-GET or C-MOVE. Each returns what went wrong, if anything did."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from pydicom import Dataset, uid
from pynetdicom import evt

from node.backfill.finding import Series
from node.config.destinations import DicomDestination
from node.config.sections import NodeSettings
from node.intake.admission import Admission
from node.intake.scp import OUT_OF_RESOURCES, SUCCESS, TOO_LARGE, StorageScp
from node.net.association import Scu
from node.net.entity import STUDY_ROOT_GET, STUDY_ROOT_MOVE
from node.net.trouble import UnreachableError
from node.threads import threads
from pipeline.base.errors import describe
from pipeline.ingest.decoding import DECODABLE_SYNTAXES
from pipeline.ingest.eligibility import RADIOGRAPH_CLASSES

Fetch = Callable[[Series], str | None]

# A C-FIND cannot tell a raw series from its processed twin. Triage skips it.
_TAKEN = (*RADIOGRAPH_CLASSES, uid.DigitalXRayImageStorageForProcessing)
_Answers = Iterable[tuple[Dataset, Dataset | None]]
_LEAST_TIMEOUT_SECONDS = 300  # an old study may lie on tape
_ROOM_MULTIPLE = 2
_MOVE_OPTIONS = ("--move-to", "--move-port")


def retriever(source: DicomDestination, node: NodeSettings) -> Scu:
    patient = {"timeout_seconds": max(source.timeout_seconds, _LEAST_TIMEOUT_SECONDS)}
    return Scu(source.model_copy(update=patient), node.ae_title)


def sparing(admission: Admission) -> Admission:
    """So that what we fetch never fills the disk to where live images are refused."""
    return replace(admission, min_free_mb=_ROOM_MULTIPLE * admission.min_free_mb)


def get(
    pacs: Scu,
    admission: Admission,
    node: NodeSettings,
    series: Series,
    instead: str = " and ".join(_MOVE_OPTIONS),
) -> str | None:
    """`instead` is how the user chooses C-MOVE."""
    ours: list[str] = []

    def store(event: evt.Event) -> int:
        if len(content := event.encoded_dataset()) > node.max_object_mb * 2**20:
            ours.append(f"an image is over the limit of {node.max_object_mb} MiB")
            return TOO_LARGE
        file, peer = admission.new_file(), event.assoc.acceptor
        try:
            file.touch(0o600)
            file.write_bytes(content)
            admission.admit(file, peer.ae_title, peer.address)
        except Exception as error:
            ours.append(describe(error))
            return OUT_OF_RESOURCES
        finally:
            file.unlink(missing_ok=True)
        return SUCCESS

    # A context for each syntax, so that the PACS need not convert anything.
    taken = [(kind, syntax) for kind in _TAKEN for syntax in DECODABLE_SYNTAXES]
    with pacs.association([STUDY_ROOT_GET], taken, store) as association:
        if STUDY_ROOT_GET not in {c.abstract_syntax for c in association.accepted_contexts}:
            raise UnreachableError(f"{pacs.name} does not offer C-GET; use {instead}")
        problem = _problem(pacs, association.send_c_get(series.identifier(), STUDY_ROOT_GET))
    return ours[0] if ours else problem


@contextmanager
def moving(
    pacs: Scu, admission: Admission, receiver: NodeSettings, names: tuple[str, str] = _MOVE_OPTIONS
) -> Iterator[Fetch]:
    """The images come to a receiver of our own. At the node's they would be live cases."""
    scp = StorageScp(receiver, admission, port_setting=names[1])
    with threads([scp.run]):
        yield partial(move, pacs, receiver.ae_title, names)


def move(pacs: Scu, title: str, names: tuple[str, str], series: Series) -> str | None:
    """`names` are what the user knows the title and its port by."""
    with pacs.association([STUDY_ROOT_MOVE]) as association:
        if not association.is_established:
            raise UnreachableError(f"{pacs.name} does not offer C-MOVE; leave out {names[0]}")
        answers = association.send_c_move(series.identifier(), title, STUDY_ROOT_MOVE)
        problem = _problem(pacs, answers)
    return (
        problem and f"{problem}; check that it knows and reaches {title} ({names[0]}) at {names[1]}"
    )


def _problem(pacs: Scu, answers: _Answers) -> str | None:
    last = [Dataset(), *(answer for answer, _ in answers)][-1]
    if (status := last.get("Status")) is None:
        raise UnreachableError(
            f"{pacs.name} broke off a retrieval; check that our AE title may retrieve there"
        )
    return f"{pacs.name} ended the retrieval with status {status:04X}" if status else None
