"""Send HTTP requests from Serve's proxy to the graph deployment in batches.

Serve's own path costs several calls for each request, which limits a proxy to a few hundred requests a second. It
still carries GET requests, large bodies, event streams and every request of another application.
"""

import asyncio
import logging
import math
import re
import time
from contextlib import suppress

from ray.serve.handle import DeploymentHandle
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...errors import OverloadedError, UnavailableError
from ...runtime import compat
from ..batching import BatchingClient
from ..health import GRAPH_DEPLOYMENT
from .errors import build_error_response

MAX_BODY_BYTES = 256 * 2**10
BODY_TIMEOUT_S = 1.0
"""A slower body takes Serve's path, on which the graph authenticates a request before it waits for the body."""
STREAM_PATTERN = re.compile(rb'"stream"\s*:\s*true')
REGISTRATION_TTL_S = 1.0

logger = logging.getLogger(__name__)


def create_middlewares() -> list[Middleware]:
    """Serve's proxy calls this at its start, through `PROXY_ENVIRONMENT`."""
    return [Middleware(compat.wrap_http_proxy, Gateway)]


def register_application(application_name: str, max_pending_requests: int) -> None:
    """Tell the proxies that the ingress of `application_name` is a `GraphDeployment`."""
    compat.put_key(_format_key(application_name), str(max_pending_requests))


async def run_buffered_request(app: ASGIApp, scope: Scope, body: bytes) -> list[Message]:
    """The graph's side of the gateway: return the messages of the response."""
    messages: list[Message] = []

    async def send(message: Message) -> None:
        messages.append(message)

    try:
        await app(scope, _prepend_messages([{"type": "http.request", "body": body}], asyncio.Future), send)
    except Exception:  # Starlette raises an unexpected error after it has sent the response with status 500.
        if not messages or _expects_more_body(messages[-1]):
            raise
        logger.exception("A request to %s failed.", scope["path"])
    return messages


class _Route:
    """The client of one application's graph deployment, and its registration, which is read in a thread."""

    def __init__(self, handle: DeploymentHandle) -> None:
        self.handle, self.client = handle, BatchingClient(handle, "handle_http_request")
        self.max_pending_requests = 0
        """0 if the application is not slmnet's."""
        self._refresh_time = math.inf
        """When the last read ended. Infinite during a read."""
        self._first_read = self._last_read = asyncio.create_task(self._read_registration())

    async def refresh_registration(self) -> None:
        """Wait only for the first read. During a later one, `max_pending_requests` keeps its value."""
        if time.monotonic() - self._refresh_time > REGISTRATION_TTL_S:
            self._refresh_time, self._last_read = math.inf, asyncio.create_task(self._read_registration())
        await asyncio.shield(self._first_read)

    async def _read_registration(self) -> None:
        try:
            value = await asyncio.to_thread(compat.get_key_value, _format_key(self.handle.app_name))
            self.max_pending_requests = int(value or 0)
        except Exception as error:  # Otherwise a failed first read would fail every later request.
            logger.warning("The registration of %s could not be read: %r", self.handle.app_name, error)
        finally:
            self._refresh_time = time.monotonic()


class Gateway:
    """An ASGI application that wraps Serve's HTTP proxy."""

    def __init__(self, proxy: compat.HttpProxy) -> None:
        self._proxy = proxy
        self._routes: dict[str, _Route] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = _has_small_body(scope) and self._proxy.match_route(scope)
        route = match and await self._find_route(match[1])
        if not match or not route:
            return await self._proxy.app(scope, receive, send)
        messages = await _receive_body(receive)
        body = b"".join(message.get("body", b"") for message in messages)
        if not messages or _expects_more_body(messages[-1]) or STREAM_PATTERN.search(body):
            return await self._proxy.app(scope, _prepend_messages(messages, receive), send)
        if messages[-1]["type"] == "http.disconnect":
            return
        try:
            with self._proxy.track_request():
                messages = await self._call_graph(route, {**scope, "root_path": match[0]}, body, receive)
        except (UnavailableError, HTTPException) as error:
            return await build_error_response(error)(scope, receive, send)
        for message in messages:
            await send(message)

    async def _find_route(self, handle: DeploymentHandle) -> _Route | None:
        if handle.deployment_name != GRAPH_DEPLOYMENT:
            return None
        route = self._routes.get(handle.app_name)
        if route is None or route.handle is not handle:
            route = self._routes[handle.app_name] = _Route(handle)
        await route.refresh_registration()
        return route if route.max_pending_requests else None

    async def _call_graph(self, route: _Route, scope: Scope, body: bytes, receive: Receive) -> list[Message]:
        """Return no message if the client disconnects first."""
        if (pending_count := route.client.num_ongoing_calls) >= route.max_pending_requests:
            error_class = OverloadedError if compat.count_replicas(route.handle) else UnavailableError
            raise error_class(f"{pending_count} requests are waiting for the graph deployment, which is the limit.")
        response = route.client.submit_call(scope, body, size=len(body))
        disconnect = asyncio.ensure_future(receive())
        try:
            timeout_s = self._proxy.request_timeout_s
            await asyncio.wait([response, disconnect], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            if not response.done():
                if disconnect.done():
                    return []
                raise HTTPException(408, f"The graph deployment did not respond within {timeout_s:g} s.")
            if (error := response.exception()) is not None:
                logger.warning("A call of the graph deployment failed: %s", type(error).__name__)
                raise UnavailableError("A replica of the graph deployment failed during this request.")
            return response.result()
        finally:
            response.cancel()
            disconnect.cancel()


def _format_key(application_name: str) -> str:
    return f"gateway:{application_name}"


def _has_small_body(scope: Scope) -> bool:
    """The HTTP server has validated the header."""
    lengths = (int(value) for name, value in scope["headers"] if name == b"content-length")
    return scope.get("method") == "POST" and next(lengths, math.inf) <= MAX_BODY_BYTES


def _expects_more_body(message: Message) -> bool:
    return message.get("more_body", message["type"] == "http.response.start")


async def _receive_body(receive: Receive) -> list[Message]:
    """Return the messages that arrive within `BODY_TIMEOUT_S`."""
    messages: list[Message] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(BODY_TIMEOUT_S):
            while not messages or _expects_more_body(messages[-1]):
                messages.append(await receive())
    return messages


def _prepend_messages(messages: list[Message], receive: Receive) -> Receive:
    async def receive_next_message() -> Message:
        return messages.pop(0) if messages else await receive()

    return receive_next_message
