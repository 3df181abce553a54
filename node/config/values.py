"""The kinds of value that several sections of the config share."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable() and "\\" not in title):
        raise ValueError(
            f"an AE title is 1 to 16 ASCII characters with no backslash, not {title!r}"
        )
    return title


def _host(host: str) -> str:
    if "@" in host:
        raise ValueError("a host is a name or an address, with no user or password")
    if not host or any(c in host for c in " /") or host.count(":") == 1:
        raise ValueError(f"a host is a name or an address, with no scheme or port, not {host!r}")
    try:
        host.encode("idna")
    except UnicodeError as error:
        raise ValueError(f"{host!r} is not a host name: a part is empty or too long") from error
    return host


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a port is a number")
    return value


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, AfterValidator(_host)]
Port = Annotated[int, BeforeValidator(_not_a_switch), Field(le=65535)]
Seconds = Annotated[float, Field(gt=0, le=10**8)]


def from_here(host: str) -> str:
    """The address at which this machine reaches a port that it listens on at `host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
