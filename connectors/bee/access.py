"""Who may use the API. Loopback alone would still let in any page that a local browser opens."""

import hmac
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ..http_token import is_loopback
from .errors import problem


class Access:
    def __init__(self, app: ASGIApp, token: str | None, origins: Collection[str]) -> None:
        self._app = app
        self._token = token
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._judge(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _judge(self, headers: Headers) -> Response | None:
        if "origin" in headers and headers["origin"] not in self._origins:
            return problem(403, "this page's origin was not allowed with --allow-origin")
        if self._token is None:
            local = is_loopback(_host_name(headers.get("host", "")))
            return None if local else problem(403, "without a token, the host must be loopback")
        given = headers.get("authorization", "").encode("latin-1")
        if hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            return None
        refusal = problem(401, "send the token as `Authorization: Bearer TOKEN`")
        refusal.headers["www-authenticate"] = "Bearer"
        return refusal


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
