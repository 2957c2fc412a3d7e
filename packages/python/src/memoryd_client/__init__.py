"""Typed sync and async clients for memoryd. The request and response types are in `memoryd_client.messages`."""

from connectrpc.code import Code
from protobuf.wkt import Timestamp

from ._clients import AsyncClient, Client
from ._errors import MemorydError
from ._events import create_event

__all__ = ["AsyncClient", "Client", "Code", "MemorydError", "Timestamp", "create_event"]
