import base64

import pytest

from node.delivery.senders import sender_for
from node.net.trouble import UnreachableError
from pipeline.base.errors import SettingsError
from tests.support import needs
from tests.support.command import free_port
from tests.support.orthanc import running_orthanc


def web(url, **settings):
    return {"name": "web", "kind": "dicomweb", "url": url, **settings}


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    plugin = needs.file("/usr/share/orthanc/plugins/libOrthancDicomWeb.so", "orthanc-dicomweb")
    settings = {
        "Plugins": [plugin],
        "AuthenticationEnabled": True,
        "RegisteredUsers": {"node": "s3cret"},
    }
    with running_orthanc(tmp_path_factory.mktemp("orthanc"), **settings) as running:
        running.headers = {"Authorization": f"Basic {base64.b64encode(b'node:s3cret').decode()}"}
        yield running


def test_orthanc_stores_all_three_objects_once_the_password_is_right(rig, film, orthanc, tmp_path):
    node = rig(web(f"{orthanc.url}/dicom-web/", username="node", password={"file": "secret"}))
    node.triage(film("positive"))
    (tmp_path / "secret").write_text("wrong")
    with pytest.raises(UnreachableError, match=r"HTTP 401\); check the password"):
        node.send()
    (tmp_path / "secret").write_text("s3cret\n")
    assert (
        "answers" in sender_for(node.config.destinations[0], node.config, node.deliveries).check()
    )
    assert node.send() == ["stored"] * 3
    [study] = orthanc.json("/studies")
    assert sorted(instance.Modality for instance in orthanc.instances(study)) == ["KO", "OT", "SR"]


def test_a_wrong_root_or_a_dead_port_is_named_and_parks_nothing(rig, film, orthanc, monkeypatch):
    monkeypatch.setenv("PASSWORD", "s3cret")
    node = rig(web(f"{orthanc.url}/wado", username="node", password={"env": "PASSWORD"}))
    node.triage(film("negative"))
    with pytest.raises(UnreachableError, match="is no DICOMweb root"):
        node.send()
    with pytest.raises(UnreachableError, match="does not answer"):
        rig(web(f"http://127.0.0.1:{free_port()}")).send()
    assert node.states() == ["pending"]


def test_a_missing_secret_is_named_before_anything_is_sent(rig):
    with pytest.raises(SettingsError, match='destination "web": the environment variable NO_TOKEN'):
        rig(web("http://127.0.0.1:1", token={"env": "NO_TOKEN"})).send()
