"""Debian's Orthanc, on free ports."""

import io
import json
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydicom import dcmread

from tests.support import needs
from tests.support.command import free_port, started

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Orthanc:
    dicom_port: int
    http_port: int
    headers: dict = field(default_factory=dict)
    log: object = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.http_port}"

    def request(self, path, body=None):
        with _DIRECT.open(
            urllib.request.Request(self.url + path, body, self.headers), timeout=60
        ) as response:
            return response.read()

    def json(self, path, body=None):
        return json.loads(self.request(path, body))

    def instances(self, study):
        found = self.json(f"/studies/{study}/instances")
        return [dcmread(io.BytesIO(self.request(f"/instances/{i['ID']}/file"))) for i in found]


@contextmanager
def running_orthanc(folder, dicom_port=None, **settings):
    orthanc = Orthanc(dicom_port or free_port(), free_port())
    folder.mkdir(exist_ok=True)
    config = {
        "StorageDirectory": str(folder),
        "IndexDirectory": str(folder),
        "DicomAet": "PACS",
        "DicomPort": orthanc.dicom_port,
        "HttpPort": orthanc.http_port,
        "RemoteAccessAllowed": False,
        "SyncStorageArea": False,
    }
    (folder / "orthanc.json").write_text(json.dumps(config | settings))
    with started(
        [needs.program("Orthanc", "orthanc"), folder / "orthanc.json"],
        "Orthanc has started",
        cwd=folder,
    ) as orthanc.log:
        yield orthanc
