"""Two receivers behind HAProxy and two workers, set up as docker/compose.cluster.yaml says."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import redis
import yaml

from node.demo.modality import push
from tests.support import needs
from tests.support.command import ATCXR, atcxr, free_port, started
from tests.support.films import encoded
from tests.support.nodes import archive
from tests.support.servers import PASSWORD, running_postgres, running_redis

DOCKER = Path(__file__).parents[2] / "docker"


def test_a_killed_worker_a_flushed_redis_and_a_crashed_database_lose_nothing(
    tmp_path, film, monkeypatch
):
    ports, front = [free_port(), free_port()], free_port()
    films = [film("abstain" if number % 6 == 0 else "negative") for number in range(24)]
    with ExitStack() as stack:
        postgres, queue, kept = (
            stack.enter_context(each()) for each in (running_postgres, running_redis, archive)
        )
        services = yaml.safe_load((DOCKER / "compose.cluster.yaml").read_text())["services"]
        here = {
            "ATCXR_CLUSTER__DATABASE_URL": postgres.new_database()["database_url"],
            "ATCXR_CLUSTER__REDIS_URL": f"redis://127.0.0.1:{queue}/0",
            "ATCXR_DESTINATIONS__PACS__HOST": "127.0.0.1",
            "DATABASE_PASSWORD": PASSWORD,
        }
        assert here.keys() <= services["worker"]["environment"].keys()
        native = {
            "NODE__HOST": "127.0.0.1",
            "NODE__DATA_DIR": tmp_path,
            "NODE__CASE_SECONDS": 15,
            "DESTINATIONS__PACS__PORT": kept.port,
        }
        for name, value in (
            services["worker"]["environment"] | here | {f"ATCXR_{k}": v for k, v in native.items()}
        ).items():
            monkeypatch.setenv(name, str(value))
        config = ["--config", DOCKER / "atcxr.toml"]
        receivers = [
            stack.enter_context(
                started(
                    [*ATCXR, "serve", *config],
                    "listening",
                    env=os.environ | {"ATCXR_NODE__PORT": str(port)},
                )
            )
            for port in ports
        ]
        balancing = (
            (DOCKER / "haproxy.cfg").read_text().replace("0.0.0.0:11112", f"127.0.0.1:{front}")
        )
        for number, port in enumerate(ports, 1):
            balancing = balancing.replace(f"receiver-{number}:11112", f"127.0.0.1:{port}")
        (tmp_path / "haproxy.cfg").write_text(balancing)
        stack.enter_context(
            started(
                [needs.program("haproxy", "haproxy"), "-db", "-f", tmp_path / "haproxy.cfg"],
                "",
                port=front,
            )
        )

        def send(some):
            with ThreadPoolExecutor(2) as pool:  # each film twice, so to both receivers at once
                assert set(
                    pool.map(
                        lambda each: push(each, front), [each for each in some for _ in range(2)]
                    )
                ) == {0}

        send(films[:12])
        redis.Redis(port=queue, host="127.0.0.1").flushall()
        workers = [
            stack.enter_context(started([*ATCXR, *services["worker"]["command"], *config], ""))
            for _ in range(2)
        ]
        workers[0].wait_for(" s. ")
        for process in [*psutil.Process(workers[0].process.pid).children(), workers[0].process]:
            process.kill()
        postgres.stop(signal.SIGQUIT)
        assert push(films[12], front) == 0xA700
        postgres.start()
        send(films[12:])
        kept.wait_until(lambda stored: len({d.SOPInstanceUID for d in stored}) >= 24 + 2 * 4)
        assert all("received from" in receiver.log for receiver in receivers)
        assert atcxr(*services["worker"]["healthcheck"]["test"][2:], *config).code == 0
        assert "20 negative" in atcxr("status", *config).out
    results = {encoded(result) for result in kept.stored}
    assert (
        len(results)
        == len({(result.StudyInstanceUID, result.Modality) for result in kept.stored})
        == 32
    )
    assert PASSWORD not in "".join(each.log for each in receivers + workers)
