"""`node.log_protocol_of` in the commands that query a PACS."""

import pytest

from tests.support.command import atcxr, free_port
from tests.support.nodes import archive, config_file


@pytest.mark.parametrize("command", [("backfill", "A1"), ("reconcile",)], ids=lambda c: c[0])
def test_a_command_logs_the_named_peers_protocol(five, tmp_path, monkeypatch, caplog, command):
    five()  # so that there is a ledger
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ATCXR_NODE__LOG_PROTOCOL_OF", "127.0.0.1")
    with archive() as kept:
        config_file(tmp_path, free_port(), kept.port)
        atcxr(*command)
    assert "A-ASSOCIATE-RQ" in caplog.text
