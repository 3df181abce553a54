"""Addresses in settings."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _web_address(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("a URL holds no password and no query; secrets have keys of their own")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"a URL starts with http:// or https:// and a host, not {url!r}")
    return url.rstrip("/")


WebAddress = Annotated[str, AfterValidator(_web_address)]
