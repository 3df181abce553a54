"""Which requests the console answers, and for whom."""

import base64
import hashlib
import hmac
import ipaddress
import secrets
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import argon2
from fastapi import HTTPException, Request

from node.console.settings import ConsoleSettings
from node.intake.access import Rejections, is_among

MAX_BODY_BYTES = 16 * 2**10
LOCAL_USER = "local user"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def check_request(request: Request, settings: ConsoleSettings) -> None:
    headers = request.headers
    if not _is_ours(headers.get("host", ""), settings):
        raise HTTPException(
            400, "The console does not answer to this name; see console.host_names."
        )
    if request.method in ("GET", "HEAD"):
        return
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    # A program sends neither header. A browser sends at least one, and a page cannot forge them.
    if site not in (None, "same-origin", "none") or (
        not site and origin and origin.partition("://")[2].lower() != headers["host"].lower()
    ):
        raise HTTPException(403, "The request came from another site's page.")
    if "transfer-encoding" in headers:
        raise HTTPException(411, "The request must state its length.")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"The request is over the limit of {MAX_BODY_BYTES >> 10} KiB.")


def _is_ours(host: str, settings: ConsoleSettings) -> bool:
    """Another site can point a name of its own at us. It cannot do that with an address."""
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.netloc != host or "@" in host or parts.port == 0:
            return False
        names = ("localhost", settings.host, *settings.host_names)
        name = (parts.hostname or "").rstrip(".")
        return name in map(str.lower, names) or bool(ipaddress.ip_address(name))
    return False


class SignIn:
    def __init__(self, settings: ConsoleSettings, rejections: Rejections) -> None:
        self._settings, self._rejections = settings, rejections
        # A browser sends the password with every picture, and Argon2 is slow by design.
        self._key, self._one_at_a_time = secrets.token_bytes(32), threading.Lock()
        self._verified: set[bytes] = set()

    def user(self, request: Request) -> str:
        settings, address = self._settings, request.client.host if request.client else ""
        if settings.proxy_header and is_among(address, settings.trusted_proxies):
            named = request.headers.getlist(settings.proxy_header)
            if len(named) == 1 and named[0]:
                return named[0].encode("latin-1").decode(errors="replace")[:200]
        if settings.users:
            return self._by_password(request.headers.get("authorization", ""), address)
        if settings.proxy_header:
            raise HTTPException(403, "Open the console through its proxy, which signs you in.")
        return LOCAL_USER

    def _by_password(self, authorization: str, address: str) -> str:
        scheme, _, encoded = authorization.partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError, argon2.exceptions.VerificationError):
                return self._verify(base64.b64decode(encoded))
            # People type their password into the name's box, so the name is not recorded.
            self._rejections.turn_away(address, "a wrong name or password for the console")
        challenge = {"WWW-Authenticate": 'Basic realm="AT-CXR Node", charset="UTF-8"'}
        raise HTTPException(401, "Sign in to use the console.", challenge)

    def _verify(self, credentials: bytes) -> str:
        name, _, password = credentials.decode().partition(":")
        token, users = hmac.digest(self._key, credentials, hashlib.sha256), self._settings.users
        if token not in self._verified:
            with self._one_at_a_time:  # an unknown name takes as long as a known one
                argon2.PasswordHasher().verify(
                    users.get(name, next(iter(users.values()))), password
                )
            if name not in users:
                raise ValueError
            self._verified.add(token)
        return name
