import pytest
import trustme
from kombu.exceptions import OperationalError

from node.config.cluster import ClusterSettings
from node.workers.hints import celery_app
from tests.support import needs
from tests.support.command import free_port, started


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Two Redis servers of one authority. The second has another host's certificate."""
    folder, authority, ports = (
        tmp_path_factory.mktemp("redis"),
        trustme.CA(),
        (free_port(), free_port()),
    )
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "strange.pem")

    def redis(name, port):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(
            pem := folder / name
        )
        options = (
            f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no --dir {folder}"
        )
        files = ["--tls-cert-file", pem, "--tls-key-file", pem, "--save", ""]
        command = [needs.program("redis-server", "redis-server"), *options.split(), *files]
        return started(command, "Ready to accept")

    with redis("127.0.0.1", ports[0]), redis("elsewhere.test", ports[1]):
        yield folder, *ports


def connect(url, **settings):
    cluster = ClusterSettings(database_url="postgresql://127.0.0.1/x", redis_url=url, **settings)
    with celery_app(cluster).connection_for_write() as connection:
        return connection.ensure_connection(max_retries=0).default_channel.client.ping()


def test_a_trusted_certificate_is_taken(servers):
    folder, port, _ = servers
    assert connect(f"rediss://127.0.0.1:{port}/0", redis_ca=folder / "ca.pem")
    assert connect(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={folder}/ca.pem")


@pytest.mark.parametrize("options", ["", "?ssl_cert_reqs=none&ssl_check_hostname=false"])
def test_another_authority_or_another_name_is_refused(servers, options):
    folder, port, misnamed = servers
    for at, ca in ((port, None), (port, folder / "strange.pem"), (misnamed, folder / "ca.pem")):
        with pytest.raises(OperationalError, match="certificate verify failed"):
            connect(f"rediss://127.0.0.1:{at}/0{options}", redis_ca=ca)


def test_an_authority_without_tls_is_a_mistake(servers):
    with pytest.raises(ValueError, match="needs a redis_url that starts with rediss"):
        connect("redis://127.0.0.1:1", redis_ca=servers[0] / "ca.pem")
