"""The settings that make several hosts one node."""

import re
import ssl
from typing import Annotated, Self
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from pydantic import AfterValidator, model_validator

from pipeline.base.secret import Secret
from pipeline.base.settings import LocalPath, Strict

_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def _url_for(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if re.search(r"://[^/@]*:.*@|password=", url):
            raise ValueError("a URL holds no password; that has a key of its own")
        if (parts := urlsplit(url)).scheme not in schemes or parts.port == 0:
            raise ValueError(f"it starts with {schemes[0]}://, and names a host")
        return url

    return AfterValidator(check)


class ClusterSettings(Strict):
    """`node.data_dir` must then be one shared folder on every host."""

    database_url: Annotated[str, _url_for("postgresql", "postgres")]
    """Such as "postgresql://atcxr@db.example.org/atcxr?sslmode=verify-full"."""
    database_password: Secret | None = None
    """Where its password is."""
    redis_url: Annotated[str, _url_for("redis", "rediss")]
    """Such as "redis://queue.example.org:6379/0". It carries no patient data. "rediss://" uses TLS."""
    redis_password: Secret | None = None
    """Where its password is."""
    redis_ca: LocalPath | None = None
    """With "rediss://", the authority that signed its certificate, if the system does not trust it."""

    @model_validator(mode="after")
    def _ca_has_tls(self) -> Self:
        if self.redis_ca and urlsplit(self.redis_url).scheme != "rediss":
            raise ValueError("redis_ca needs a redis_url that starts with rediss://")
        return self

    def broker(self) -> str:
        """Without its TLS options, which Celery would use in place of `broker_tls`."""
        parts = urlsplit(self.redis_url)
        others = [option for option in parse_qsl(parts.query) if not option[0].startswith("ssl")]
        parts = parts._replace(query=urlencode(others))
        if self.redis_password:
            login = f"{parts.username or ''}:{quote(self.redis_password.reveal(), safe='')}"
            parts = parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}")
        return parts.geturl()

    def broker_tls(self) -> dict[str, object] | None:
        """The URL may name certificate files, as redis-py has it. It cannot switch the checks off."""
        parts = urlsplit(self.redis_url)
        if parts.scheme != "rediss":
            return None
        files = {key: value for key, value in parse_qsl(parts.query) if key in _TLS_FILES}
        if self.redis_ca:
            files["ssl_ca_certs"] = str(self.redis_ca)
        return {**files, "ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
