"""A default timeout for short calls only. The `timeout_ms` of Connect's clients would also end streams and long-running calls."""

from typing import Any, override

from connectrpc.client import ConnectClient, ConnectClientSync
from connectrpc.method import MethodInfo

DEFAULT_TIMEOUT_MS = 30_000
# The duration of these unary calls grows with the workspace or depends on a chat model.
LONG_RUNNING_METHODS = frozenset({"Consolidate", "DeleteWorkspace", "Diagnose", "Forget", "Prune", "RetryFailures"})


class DefaultTimeout:
    _default_timeout_ms: int | None

    def __init__(self, address: str, *, default_timeout_ms: int | None, **options: Any) -> None:
        if default_timeout_ms is not None and (type(default_timeout_ms) is not int or default_timeout_ms <= 0):
            raise ValueError(f"timeout_ms must be a positive integer or None, not {default_timeout_ms!r}")
        self._default_timeout_ms = default_timeout_ms
        super().__init__(address, **options)  # type: ignore[call-arg]  # The next class in the MRO is a Connect client.

    def _resolve_timeout_ms(self, method_name: str, timeout_ms: int | None) -> int | None:
        return self._default_timeout_ms if timeout_ms is None and method_name not in LONG_RUNNING_METHODS else timeout_ms


class SyncTimeoutClient(DefaultTimeout, ConnectClientSync):
    @override
    def execute_unary[Request, Response](
        self, *, method: MethodInfo[Request, Response], timeout_ms: int | None = None, **options: Any
    ) -> Response:
        return super().execute_unary(method=method, timeout_ms=self._resolve_timeout_ms(method.name, timeout_ms), **options)


class AsyncTimeoutClient(DefaultTimeout, ConnectClient):
    @override
    async def execute_unary[Request, Response](
        self, *, method: MethodInfo[Request, Response], timeout_ms: int | None = None, **options: Any
    ) -> Response:
        return await super().execute_unary(method=method, timeout_ms=self._resolve_timeout_ms(method.name, timeout_ms), **options)
