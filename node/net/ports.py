"""Listening on a configured address."""

import socket

from pipeline.base.errors import SettingsError


def listen(section: str, host: str, port: int) -> socket.socket:
    try:
        family, *_ = socket.getaddrinfo(host, port)[0]
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise cannot_listen(error, host, port, f"{section}.host or {section}.port") from error


def cannot_listen(error: OSError, host: str, port: int, settings: str) -> SettingsError:
    return SettingsError(
        f"cannot listen on {host}:{port}: {str(error.strerror).split(' (while')[0]}; "
        f"change {settings}, or stop the program that holds the port"
    )
