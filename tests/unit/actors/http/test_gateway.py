"""The gateway between a fake of Serve's proxy and a graph replica in this process."""

import asyncio
import json
from contextlib import nullcontext
from functools import partial
from queue import SimpleQueue
from types import SimpleNamespace

import pytest
from helpers.fake_handles import FakeHandle, create_replica
from helpers.virtual_clock import VirtualClock
from ray.exceptions import ActorDiedError
from starlette.requests import Request
from starlette.responses import Response

from slmnet.actors.http.gateway import MAX_BODY_BYTES, Gateway, run_buffered_request

MAX_PENDING_REQUESTS = 3


async def echo_body(name, scope, receive, send):
    body = await Request(scope, receive).body()
    if body == b"crash":
        raise ActorDiedError
    await asyncio.sleep(60 if body == b"slow" else 0)
    await Response(f"{name} {scope['root_path']} ".encode() + body)(scope, receive, send)


@pytest.fixture
def handle(monkeypatch):
    monkeypatch.setattr("slmnet.runtime.compat.get_key_value", {"gateway:app": str(MAX_PENDING_REQUESTS)}.get)
    handle_http_request = partial(run_buffered_request, partial(echo_body, "graph"))
    return FakeHandle([create_replica(handle_http_request=handle_http_request)], "graph")


def create_gateway(handle, timeout_s=None):
    proxy = SimpleNamespace(
        app=partial(echo_body, "serve"),
        match_route=lambda scope: ("/prefix", handle),
        track_request=nullcontext,
        request_timeout_s=timeout_s,
    )
    return Gateway(proxy)


async def send_request(gateway, chunks, method="POST", chunk_delay_s=0):
    """`chunks` are those of the request's body. Return the status code and the body of the response."""
    headers, responses = [(b"content-length", str(sum(map(len, chunks))).encode())], asyncio.Queue()
    scope, chunks = {"type": "http", "method": method, "root_path": "", "headers": headers}, list(chunks)

    async def receive():
        await asyncio.sleep(chunk_delay_s if chunks else 3600)
        return {"type": "http.request", "body": chunks.pop(0), "more_body": bool(chunks)}

    await gateway(scope, receive, responses.put)
    return responses.get_nowait()["status"], responses.get_nowait()["body"]


def send_requests(handle, *requests, timeout_s=None, **options):
    gateway = create_gateway(handle, timeout_s)

    async def send_all():
        return await asyncio.gather(*(send_request(gateway, chunks, **options) for chunks in requests))

    return VirtualClock().run(send_all())


def test_concurrent_requests_reach_the_graph_in_one_call(handle):
    assert send_requests(handle, [b"a", b"b"], [b"c", b"d"]) == [(200, b"graph /prefix ab"), (200, b"graph /prefix cd")]
    assert len(handle.calls) == 1


@pytest.mark.parametrize(
    ("chunks", "options"),
    [
        ([b""], {"method": "GET"}),
        ([b"x" * MAX_BODY_BYTES, b"x"], {}),
        ([b'{"stream"', b": true}"], {}),
        ([b"a", b"b", b"c"], {"chunk_delay_s": 0.7}),
    ],
    ids=["get", "large", "stream", "slow_body"],
)
def test_other_requests_take_the_path_of_serve_with_their_whole_body(handle, chunks, options):
    assert send_requests(handle, chunks, **options) == [(200, b"serve  " + b"".join(chunks))]


@pytest.mark.parametrize("attribute", ["app_name", "deployment_name"])
def test_the_requests_of_another_application_take_the_path_of_serve(handle, attribute):
    setattr(handle, attribute, "other")
    assert send_requests(handle, [b"a"]) == [(200, b"serve  a")]


def test_requests_beyond_the_limit_get_429(handle):
    responses = send_requests(handle, *[[b"slow"]] * (MAX_PENDING_REQUESTS + 1))
    assert [status for status, _ in responses] == [200] * MAX_PENDING_REQUESTS + [429]


@pytest.mark.parametrize(("body", "expected"), [(b"crash", "service_unavailable"), (b"slow", "request_timeout")])
def test_a_graph_that_does_not_respond_yields_a_typed_error(handle, body, expected):
    ((_, response_body),) = send_requests(handle, [body], timeout_s=5)
    assert json.loads(response_body)["error"]["type"] == expected


def test_a_slow_or_failed_read_of_the_registration_delays_no_request(handle, monkeypatch):
    values, gateway = SimpleQueue(), create_gateway(handle)

    def get_key_value(key):
        if isinstance(value := values.get(timeout=5), Exception):
            raise value
        return value

    async def get_path():
        return (await send_request(gateway, [b"a"]))[1].split()[0]

    async def change_registration():
        values.put("1")
        values.put(TimeoutError())
        async with asyncio.timeout(4):
            assert [await get_path() for _ in range(10)] == [b"graph"] * 10
            values.put(None)
            while await get_path() != b"serve":
                pass
        values.put(None)  # Ends the read that the last request started.

    monkeypatch.setattr("slmnet.runtime.compat.get_key_value", get_key_value)
    monkeypatch.setattr("slmnet.actors.http.gateway.REGISTRATION_TTL_S", 0)
    asyncio.run(change_registration())
