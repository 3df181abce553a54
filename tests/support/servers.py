"""Debian's PostgreSQL and Redis, on free ports."""

import os
import pwd
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support import needs
from tests.support.command import free_port, started

PASSWORD = "p@ss/word"
on_both_databases = pytest.mark.parametrize("cluster", ["sqlite", "postgresql"], indirect=True)


class Postgres:
    def __init__(self, folder):
        self.port, self._folder, self._running = free_port(), folder, ExitStack()
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._bin = Path(needs.file(str(found[-1]) if found else "initdb", "postgresql")).parent
        self._as = (
            {"user": "postgres", "cwd": folder} if os.geteuid() == 0 else {}
        )  # it will not run as root
        if self._as:
            os.chown(folder, pwd.getpwnam("postgres").pw_uid, -1)
        (folder / "password").write_text(PASSWORD)
        options = [
            "-U",
            "atcxr",
            "-A",
            "scram-sha-256",
            f"--pwfile={folder}/password",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(
            [self._bin / "initdb", *options, folder / "db"],
            check=True,
            capture_output=True,
            **self._as,
        )

    def start(self):
        command = [
            self._bin / "postgres",
            "-D",
            self._folder / "db",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        self._server = self._running.enter_context(
            started(command, "ready to accept connections", **self._as)
        )

    def stop(self, how=signal.SIGINT):
        self._server.process.send_signal(how)
        self._server.process.wait(60)
        self._running.close()

    def new_database(self):
        """As the keys of [cluster]."""
        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://atcxr@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", password=PASSWORD, autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        password = {"file": str(self._folder / "password")}
        return {
            "database_url": f"{server}/{name}",
            "database_password": password,
            "redis_url": "redis://127.0.0.1:1",
        }


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def running_redis():
    port = free_port()
    with started(
        [
            needs.program("redis-server", "redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            "--save",
            "",
        ],
        "Ready to accept",
    ):
        yield port
