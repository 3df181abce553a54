from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from node.config.tls import ServerTls
from node.net.trouble import UnreachableError
from pipeline.base.errors import SettingsError
from tests.support import needs
from tests.support.command import free_port, started
from tests.support.nodes import pacs
from tests.support.wire import listening


def test_results_reach_dcmtk_over_tls_and_only_a_trusted_one(rig, film, pki, tmp_path):
    port, received = free_port(), tmp_path / "received"
    received.mkdir()
    tls = ["+tls", pki.key, pki.certificate, "+cf", pki.ca]
    command = [needs.program("storescp", "dcmtk"), "-d", *tls, "-od", received, str(port)]
    with started(command, "storescp", port=port):
        rig(pacs(port)).triage(film("abstain"))
        failures = {
            "untrusted certificate": {"ca": pki.strange_ca, **pki.identity},
            "mismatch": {"ca": pki.ca, "server_name": "other.test", **pki.identity},
            "trusts": {"ca": pki.ca},
            "does not need TLS": None,
        }
        for words, settings in failures.items():
            with pytest.raises(UnreachableError, match=words):
                rig(pacs(port, tls=settings)).send()
        good = {"ca": pki.ca, "server_name": "node.test", **pki.identity}
        assert rig(pacs(port, tls=good)).send() == ["stored"] * 3
    assert len(list(received.iterdir())) == 3


def test_one_node_sends_to_another_over_tls_1_3(rig, film, pki, admission, admitted):
    with listening(admission, tls={**pki.identity, "client_ca": pki.ca}) as scp:
        node = rig(pacs(scp.port, tls={"ca": pki.ca, **pki.identity}))
        node.triage(film("abstain"))
        assert (node.send(), len(admitted())) == (["stored"] * 3, 3)


def test_a_keys_password_comes_from_the_environment_and_is_never_shown(pki, tmp_path, monkeypatch):
    key = serialization.load_pem_private_key(Path(pki.key).read_bytes(), None)
    locked = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"s3cret"),
    )
    (tmp_path / "key.pem").write_bytes(locked)
    settings = ServerTls(
        certificate=pki.certificate, key=tmp_path / "key.pem", key_password={"env": "KEY"}
    )
    monkeypatch.setenv("KEY", "s3cret")
    settings.context()
    monkeypatch.setenv("KEY", "guess")
    with pytest.raises(SettingsError, match="another key_password") as raised:
        settings.context()
    assert "guess" not in f"{raised.value} {settings!r}"
