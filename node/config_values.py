"""The kinds of value that several sections of the config share."""

import os
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pipeline.errors import SettingsError
from pipeline.settings import LocalPath, Strict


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


class Secret(Strict):
    """Says where a secret is. The config never holds one."""

    env: str | None = None
    file: LocalPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_the_secret_itself(cls, value: object) -> object:
        if not isinstance(value, dict | Secret):
            raise ValueError(
                'a secret is not written here; use { env = "NAME" } or { file = "path" }'
            )
        return value

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.env) == bool(self.file):
            raise ValueError("give either env or file")
        return self

    def reveal(self) -> str:
        where = self.file or f"the environment variable {self.env}"
        try:
            text = (
                self.file.read_text("utf-8-sig")
                if self.file
                else os.environ.get(self.env or "", "")
            )
        except (OSError, UnicodeError) as error:
            raise SettingsError(f"{where} cannot be read as a secret's text") from error
        if not text.strip() or not text.strip().isprintable():
            raise SettingsError(f"{where} must hold a secret, on one line")
        return text.strip()
