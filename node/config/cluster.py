"""The settings that make several hosts one node."""

import re
from typing import Annotated
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator

from pipeline.base.secret import Secret
from pipeline.base.settings import Strict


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
    """Such as "redis://queue.example.org:6379/0". It carries no patient data."""
    redis_password: Secret | None = None
    """Where its password is."""

    def broker(self) -> str:
        if not self.redis_password:
            return self.redis_url
        parts = urlsplit(self.redis_url)
        login = f"{parts.username or ''}:{quote(self.redis_password.reveal(), safe='')}"
        return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()
