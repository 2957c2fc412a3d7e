from typing import Any

import pyqwest

from ._connection import ConnectionInterceptor, Token
from ._gen.memory.v1.admin_connect import MemoryAdminServiceClient, MemoryAdminServiceClientSync
from ._gen.memory.v1.memory_connect import MemoryServiceClient, MemoryServiceClientSync
from ._timeouts import DEFAULT_TIMEOUT_MS, AsyncTimeoutClient, SyncTimeoutClient


class _SyncMemoryClient(SyncTimeoutClient, MemoryServiceClientSync): ...


class _SyncAdminClient(SyncTimeoutClient, MemoryAdminServiceClientSync): ...


class _AsyncMemoryClient(AsyncTimeoutClient, MemoryServiceClient): ...


class _AsyncAdminClient(AsyncTimeoutClient, MemoryAdminServiceClient): ...


def _build_options(url: str | None, token: Token | None, timeout_ms: int | None) -> dict[str, Any]:
    interceptor = ConnectionInterceptor(url, token)
    # A page of messages or an export chunk can exceed Connect's default response limit of 4 MB.
    return {"address": interceptor.url, "interceptors": [interceptor], "default_timeout_ms": timeout_ms, "read_max_bytes": None}


class Client:
    """Blocking clients of `MemoryService` and `MemoryAdminService`. Threads may share an instance, and it needs no closing.

    Args:
        url: The service's HTTP URL. Default: `MEMORY_URL`, or else http://127.0.0.1:8470.
        token: A bearer token, or a function that returns one for each call. Default: `MEMORY_TOKEN`.
        timeout_ms: The timeout of a call that sets none, except streams and long-running calls. None disables it.
        http_client: An HTTP client with custom TLS or proxy settings.
    """

    memory: MemoryServiceClientSync
    admin: MemoryAdminServiceClientSync

    def __init__(
        self,
        url: str | None = None,
        *,
        token: Token | None = None,
        timeout_ms: int | None = DEFAULT_TIMEOUT_MS,
        http_client: pyqwest.SyncClient | None = None,
    ) -> None:
        options = _build_options(url, token, timeout_ms)
        self.memory = _SyncMemoryClient(**options, http_client=http_client)
        self.admin = _SyncAdminClient(**options, http_client=http_client)


class AsyncClient:
    """Like `Client`, but each call is a coroutine or an async iterator."""

    memory: MemoryServiceClient
    admin: MemoryAdminServiceClient

    def __init__(
        self,
        url: str | None = None,
        *,
        token: Token | None = None,
        timeout_ms: int | None = DEFAULT_TIMEOUT_MS,
        http_client: pyqwest.Client | None = None,
    ) -> None:
        options = _build_options(url, token, timeout_ms)
        self.memory = _AsyncMemoryClient(**options, http_client=http_client)
        self.admin = _AsyncAdminClient(**options, http_client=http_client)
