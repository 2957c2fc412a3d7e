"""Resolves the URL and the token, and applies them to each call."""

import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from connectrpc.errors import ConnectError
from connectrpc.request import RequestContext

from ._errors import convert_error

DEFAULT_URL = "http://127.0.0.1:8470"

type Token = str | Callable[[], str | None]


def resolve_url(url: str | None) -> str:
    url = (url if url is not None else os.environ.get("MEMORY_URL") or DEFAULT_URL).strip()
    parts = urlsplit(url)
    # The value is not in the message, because it may contain a password.
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f"url or MEMORY_URL must be an http or https URL without credentials, query or fragment, such as {DEFAULT_URL}")
    return url.rstrip("/")


class ConnectionInterceptor:
    """Adds the bearer token to each sync or async call, and raises its errors as `MemorydError`."""

    def __init__(self, url: str | None, token: Token | None) -> None:
        self.url = resolve_url(url)
        self._token = token if token is not None else os.environ.get("MEMORY_TOKEN")

    def on_start_sync(self, ctx: RequestContext[Any, Any]) -> None:
        token = ((self._token() if callable(self._token) else self._token) or "").strip()
        if not token or "authorization" in ctx.request_headers:
            return
        # Validated here because the HTTP library would include the token in its error message.
        if not re.fullmatch(r"[!-~]+", token):
            raise ValueError("token or MEMORY_TOKEN must be printable ASCII with no spaces")
        ctx.request_headers["authorization"] = f"Bearer {token}"

    def on_end_sync(self, _state: None, _ctx: RequestContext[Any, Any], error: BaseException | None) -> None:
        if isinstance(error, ConnectError):
            # Connect reports a field of the wrong type as an internal error of the call.
            if isinstance(error.__cause__, TypeError):
                raise TypeError(f"a field of the request has the wrong type: {error.__cause__}") from error.__cause__
            raise convert_error(error, self.url) from error.__cause__

    async def on_start(self, ctx: RequestContext[Any, Any]) -> None:
        self.on_start_sync(ctx)

    async def on_end(self, state: None, ctx: RequestContext[Any, Any], error: BaseException | None) -> None:
        self.on_end_sync(state, ctx, error)
