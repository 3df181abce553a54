"""TLS settings, and the contexts made of them. Both sides need TLS 1.2 or later (PS3.15 B.12)."""

import ssl
from pathlib import Path
from typing import Self

from pydantic import model_validator

from node.config.values import Host
from pipeline.base.errors import SettingsError
from pipeline.base.secret import Secret
from pipeline.base.settings import LocalPath, Strict


class ServerTls(Strict):
    certificate: LocalPath
    """The node's certificate and its chain, as PEM."""
    key: LocalPath | None = None
    """Its private key, unless that is in the certificate's file."""
    key_password: Secret | None = None
    """Where the key's password is, if it has one."""
    client_ca: LocalPath | None = None
    """If set, a sender must show a certificate from this authority."""

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        _identify(context, self)
        if self.client_ca:
            _trust(context, self.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


class ClientTls(Strict):
    ca: LocalPath | None = None
    """The authority that signed the destination's certificate. The system's are the default."""
    server_name: Host | None = None
    """The name in that certificate, if it is not the host."""
    certificate: LocalPath | None = None
    """The node's client certificate, as PEM, if the destination asks for one."""
    key: LocalPath | None = None
    """Its private key, unless that is in the certificate's file."""
    key_password: Secret | None = None
    """Where the key's password is, if it has one."""

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("key needs certificate")
        return self

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        if self.ca:
            _trust(context, self.ca)
        else:
            context.load_default_certs()
        _identify(context, self)
        return context


def _trust(context: ssl.SSLContext, authority: Path) -> None:
    try:
        context.load_verify_locations(authority)
    except OSError as error:
        problem = "holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise SettingsError(f"tls: {authority}: {problem}") from error


def _identify(context: ssl.SSLContext, settings: ServerTls | ClientTls) -> None:
    if not settings.certificate:
        return
    password = settings.key_password.reveal() if settings.key_password else ""  # never a prompt
    try:
        context.load_cert_chain(settings.certificate, settings.key, password)
    except OSError as error:
        unusable = "they are not PEM, do not match, or need another key_password"
        problem = unusable if isinstance(error, ssl.SSLError) else error.strerror
        raise SettingsError(
            f"tls: {settings.certificate} and its key {settings.key or 'in that file'}: {problem}"
        ) from error
