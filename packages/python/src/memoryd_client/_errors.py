from typing import Self

from connectrpc.code import Code
from connectrpc.errors import ConnectError

from .messages import ErrorInfo


class MemorydError(ConnectError):
    """A failed call, with its status `code`, its `message` and the service's `reason`."""

    @property
    def reason(self) -> str | None:
        """The stable name of the cause, such as `INVALID_FIELD`. None if the service sent none, as after a timeout."""
        return next((info.reason for detail in self.details if (info := detail.value(ErrorInfo))), None)

    def __str__(self) -> str:
        return f"{self.reason or self.code.name}: {self.message}"

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Supports pickling, which process pools and task queues use to return an exception."""
        return type(self), (self.code, self.message, self.details)


def convert_error(error: ConnectError, url: str) -> MemorydError:
    """Converts `error`. The message of a transport error gains `url` and a remedy."""
    message = error.message
    if not error.details and error.code in (Code.UNAVAILABLE, Code.UNIMPLEMENTED):
        message = f"cannot reach memoryd at {url} ({message}): check that it is running, and that url or MEMORY_URL is its HTTP port"
    return MemorydError(error.code, message, error.details)
