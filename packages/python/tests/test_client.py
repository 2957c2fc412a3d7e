"""Run by test/examples/python.test.ts, which starts the service and sets MEMORY_URL, MEMORY_TOKEN (a write token) and ADMIN_TOKEN."""

import asyncio
import os
import pickle
import socket
import uuid
from datetime import UTC, datetime
from importlib.resources import files

import pytest

from memoryd_client import AsyncClient, Client, Code, MemorydError, Timestamp, create_event
from memoryd_client import messages as api

TEXT = "認証モジュールは /src/auth/ にあります。"
SENT_TIME = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)


@pytest.fixture
def workspace():
    name = str(uuid.uuid4())
    message = api.Message(channel="backend", id="m1", author="Mina", text=TEXT, time=Timestamp.from_datetime(SENT_TIME))
    assert Client().memory.ingest(api.IngestRequest(workspace=name, events=[create_event(message)])).accepted == 1
    return name


@pytest.fixture
def unresponsive_url():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture(params=["sync", "async"])
def call_rpc(request):
    """Returns a function that calls an RPC through `Client` or `AsyncClient`. A server stream is returned as a list."""

    def call_sync(name, message, call_options=None, **client_options):
        service, method = name.split(".")
        result = getattr(getattr(Client(**client_options), service), method)(message, **call_options or {})
        return list(result) if hasattr(result, "__next__") else result

    async def iterate_async(items):
        for item in items:
            yield item

    async def call_async(name, message, call_options=None, **client_options):
        service, method = name.split(".")
        message = iterate_async(message) if hasattr(message, "__next__") else message
        result = getattr(getattr(AsyncClient(**client_options), service), method)(message, **call_options or {})
        return [item async for item in result] if hasattr(result, "__anext__") else await result

    return call_sync if request.param == "sync" else lambda *args, **options: asyncio.run(call_async(*args, **options))


def test_installed_package_is_typed():
    assert "site-packages" in str(files("memoryd_client"))
    assert (files("memoryd_client") / "py.typed").is_file()


def test_recall_returns_text_and_time(call_rpc, workspace):
    [item] = call_rpc("memory.recall", api.RecallRequest(workspace=workspace, query="認証はどこ")).items
    assert (item.text, item.kind, item.time.to_datetime()) == (TEXT, api.Kind.MESSAGE, SENT_TIME)


def test_create_event_wraps_task_results_and_deletions(workspace):
    client = Client()
    values = [api.TaskResult(channel="ci", task="Deploy", conclusion="Deployed."), api.Source(channel="backend", id="m1")]
    client.memory.ingest(api.IngestRequest(workspace=workspace, events=[create_event(value) for value in values]))
    assert [message.source.channel for message in client.admin.list_messages(api.ListMessagesRequest(workspace=workspace)).messages] == [
        "ci"
    ]
    with pytest.raises(TypeError, match="not str"):
        create_event("Deployed.")


def test_streams_and_long_running_calls_ignore_the_default_timeout(call_rpc, workspace):
    options = {"token": os.environ["ADMIN_TOKEN"], "timeout_ms": 1}
    chunks = call_rpc("admin.export", api.ExportRequest(workspace=workspace), **options)
    copy_name = f"{workspace}-copy"
    call_rpc("admin.import_", (api.ImportRequest(workspace=copy_name, records=chunk.records) for chunk in chunks), **options)
    assert call_rpc("memory.forget", api.ForgetRequest(workspace=copy_name, channel="backend"), **options).messages == 1


@pytest.mark.parametrize(
    ("name", "message", "options", "code", "reason"),
    [
        ("memory.recall", api.RecallRequest(), {}, Code.INVALID_ARGUMENT, "INVALID_FIELD"),
        ("memory.recall", api.RecallRequest(workspace="acme"), {"token": ""}, Code.UNAUTHENTICATED, "UNAUTHENTICATED"),
        ("admin.export", api.ExportRequest(workspace="acme"), {}, Code.PERMISSION_DENIED, "PERMISSION_DENIED"),
    ],
)
def test_error_has_the_reason_from_the_service(call_rpc, name, message, options, code, reason):
    with pytest.raises(MemorydError, match=f"^{reason}: ") as caught:
        call_rpc(name, message, **options)
    assert (caught.value.code, caught.value.reason) == (code, reason)
    assert pickle.loads(pickle.dumps(caught.value)).reason == reason


@pytest.mark.parametrize("options", [{"timeout_ms": 50}, {"timeout_ms": None, "call_options": {"timeout_ms": 50}}])
def test_timeout_raises_deadline_exceeded(call_rpc, unresponsive_url, options):
    with pytest.raises(MemorydError) as caught:
        call_rpc("memory.recall", api.RecallRequest(workspace="acme"), url=unresponsive_url, **options)
    assert (caught.value.code, caught.value.reason) == (Code.DEADLINE_EXCEEDED, None)


def test_connection_error_names_the_url(call_rpc):
    # The socket is bound but does not listen, so it refuses connections.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(MemorydError, match=f"^UNAVAILABLE: cannot reach memoryd at {url} "):
            call_rpc("memory.recall", api.RecallRequest(workspace="acme"), url=url)


def test_token_function_is_called_for_each_request(workspace):
    tokens = iter(["expired", f"{os.environ['MEMORY_TOKEN']}\n"])
    client = Client(f"{os.environ['MEMORY_URL']}/", token=lambda: next(tokens))
    request = api.RecallRequest(workspace=workspace, query="認証")
    with pytest.raises(MemorydError, match=r"^UNAUTHENTICATED"):
        client.memory.recall(request)
    assert TEXT in client.memory.recall(request).context


@pytest.mark.parametrize(
    "options", [{"url": "127.0.0.1:8470"}, {"url": "http://user:secret@127.0.0.1"}, {"token": "secret\nvalue"}, {"timeout_ms": 0.5}]
)
def test_invalid_option_is_named_without_revealing_secrets(call_rpc, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} ") as caught:
        call_rpc("memory.recall", api.RecallRequest(workspace="acme"), **options)
    assert "secret" not in str(caught.value)


def test_a_field_of_the_wrong_type_raises_type_error():
    with pytest.raises(TypeError, match="expected string"):
        Client().memory.recall(api.RecallRequest(workspace="acme", owner_id=42))
