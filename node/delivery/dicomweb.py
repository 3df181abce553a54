"""A destination that takes STOW-RS (PS3.18 10.5)."""

import io
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import httpx
from pydicom import dcmwrite
from pydicom.errors import InvalidDicomError
from pydicom.tag import Tag

from node.config.destinations import DicomWebDestination
from node.config.tls import ClientTls
from node.delivery.sender import Receipt
from node.delivery.stored_object import stored_object
from node.ledger.deliveries import Delivery
from node.ledger.tables import DeliveryState
from node.net.trouble import UnreachableError, connection_trouble
from node.storage.spool import Spool
from pipeline.base.errors import describe

_FAILED_SOP_SEQUENCE = Tag("FailedSOPSequence").json_key
_ABOUT_THE_OBJECT = (400, 409, 413, 415, 422)


class DicomWebSender:
    def __init__(self, destination: DicomWebDestination, spool: Spool) -> None:
        self._destination, self._spool, self._url = destination, spool, destination.url
        tls = destination.tls or ClientTls()
        self._tls = tls.context()
        self._extensions = {"sni_hostname": tls.server_name} if tls.server_name else {}
        self._client().close()  # a missing secret should stop the start

    def check(self) -> str:
        no_study = f"{self._url}/studies?StudyInstanceUID=2.25.0&limit=1"
        with self._session() as client:
            self._require_service(client.get(no_study, extensions=self._extensions), harmless=405)
        return f"{self._url} answers; STOW-RS cannot be asked which SOP classes it takes"

    def send(self, batch: Iterable[Delivery]) -> Iterator[Receipt]:
        with self._session() as client:
            for delivery in batch:
                try:
                    yield self._store(client, delivery)
                except (OSError, InvalidDicomError) as error:
                    yield Receipt.refused(
                        delivery, f"the {delivery.item} cannot be read: {describe(error)}"
                    )
                except (
                    httpx.ReadError,
                    httpx.ReadTimeout,
                    httpx.WriteError,
                    httpx.WriteTimeout,
                    httpx.RemoteProtocolError,
                ):
                    yield Receipt.again(delivery, f"{self._url} closed, or did not answer in time")

    def _store(self, client: httpx.Client, delivery: Delivery) -> Receipt:
        dataset, boundary = stored_object(self._spool, delivery), uuid.uuid4().hex
        dcmwrite(file := io.BytesIO(), dataset, enforce_file_format=True)
        opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n"
        response = client.post(
            f"{self._url}/studies",
            content=opening.encode() + file.getvalue() + f"\r\n--{boundary}--\r\n".encode(),
            headers={
                "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}'
            },
            extensions=self._extensions,
        )
        status = response.status_code
        if status in _ABOUT_THE_OBJECT or (response.is_success and _lists_a_failure(response)):
            return Receipt.refused(
                delivery, f"{self._url} refused the {delivery.item} (HTTP {status})"
            )
        if status == 403:  # it may be about this one patient, so the others are still tried
            return Receipt.again(delivery, f"{self._url} forbids the {delivery.item} (HTTP 403)")
        self._require_service(response)
        if "html" in response.headers.get("Content-Type", "") and response.is_success:
            raise UnreachableError(f"{self._url} answered with a web page; check url")
        if not response.is_success:
            return Receipt.again(delivery, f"{self._url} failed with HTTP {status}")
        return Receipt(
            delivery, DeliveryState.STORED, f"HTTP {status}, as {dataset.SOPInstanceUID}"
        )

    def _require_service(self, response: httpx.Response, harmless: int | None = None) -> None:
        status = response.status_code
        if status in (401, 403):
            raise UnreachableError(
                f"{self._url} refused us (HTTP {status}); check the password or token"
            )
        if status != harmless and (status in (404, 405) or 300 <= status < 400):
            raise UnreachableError(f"{self._url} is no DICOMweb root (HTTP {status}); check url")

    @contextmanager
    def _session(self) -> Iterator[httpx.Client]:
        try:
            with self._client() as client:
                yield client
        except httpx.HTTPError as error:
            raise UnreachableError(f"{self._url} {connection_trouble(error)}") from error

    def _client(self) -> httpx.Client:
        settings = self._destination
        headers = {"Accept": "application/dicom+json"}
        if settings.token:
            headers["Authorization"] = f"Bearer {settings.token.reveal()}"
        return httpx.Client(
            auth=(settings.username or "", settings.password.reveal())
            if settings.password
            else None,
            headers=headers,
            timeout=settings.timeout_seconds,
            verify=self._tls,
            trust_env=False,  # patient data takes no proxy that happens to be set
        )


def _lists_a_failure(response: httpx.Response) -> bool:
    with suppress(ValueError, LookupError, TypeError):
        return bool(response.json()[_FAILED_SOP_SEQUENCE]["Value"])
    return False
