"""Who may call what."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from fastapi import Depends, HTTPException, Request

from shadowlane.config.service import Tokens

Role = Literal["viewer", "caller", "operator"]
_ROLES: tuple[Role, ...] = ("viewer", "caller", "operator")


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    def __init__(self, tokens: Tokens | None) -> None:
        self._tokens = [getattr(tokens, role).get_secret_value().encode() for role in _ROLES if tokens]

    def needs(self, role: Role) -> Any:
        """A route's dependency."""

        async def check(request: Request) -> None:
            self.require(role, request)

        return Depends(check)

    def require(self, role: Role, request: Request) -> None:
        headers = request.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        # A browser lets any page POST to a loopback port, but says which page it is.
        if origin is not None and origin.partition("://")[2] != host:
            raise HTTPException(403, "a page from another origin cannot call this API")
        if not self._tokens:
            # A page can also point its own name at 127.0.0.1, which makes it the same origin.
            if not is_loopback(host if host.endswith("]") else host.rpartition(":")[0] or host):
                raise HTTPException(403, "without `api.tokens`, this API answers only to a loopback address")
            return
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        given = secret.encode()
        if scheme.lower() == "basic":  # for tools that can only put a password in a URL
            with suppress(ValueError):
                given = base64.b64decode(secret).partition(b":")[2]
        matches = [hmac.compare_digest(given, token) for token in self._tokens]
        if not any(matches):
            raise HTTPException(401, "send a token, as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})
        if matches.index(True) < _ROLES.index(role):
            raise HTTPException(403, f"this needs the {role} token")
