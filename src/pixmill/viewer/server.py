"""The web application: one page, and the endpoints that it calls."""

import asyncio
from collections.abc import Callable
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from pixmill.errors import MissingExtraError, log
from pixmill.viewer import guards
from pixmill.viewer.jobs import PendingError
from pixmill.viewer.query import TOO_LARGE, UPLOAD_LIMIT, Endpoint, Query
from pixmill.viewer.views import Views

_USUAL_PORT = 8765
# Not left to `mimetypes`: on Windows it can call JavaScript text/plain, which browsers will not run.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


def application(views: Views, host: str) -> web.Application:
    app = web.Application(middlewares=[guards.same_origin(host)], client_max_size=UPLOAD_LIMIT)
    app.on_response_prepare.append(guards.add_headers)
    # Each file gets a route of its own, so no part of a request ever becomes a path.
    for file in files("pixmill.viewer").joinpath("static").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            address = "/" if file.name == "index.html" else f"/static/{file.name}"
            app.router.add_get(address, _constant(file.read_bytes(), kind))
    for name, endpoint in views.endpoints.items():
        app.router.add_route("POST" if name == "model/predict" else "GET", f"/api/{name}", _handler(endpoint))
    return app


async def run(views: Views, host: str, port: int | None, ready: Callable[[str], None], stop: asyncio.Event) -> None:
    """Serve until `stop` is set or the task is cancelled. `ready` gets the page's address."""
    runner = web.AppRunner(application(views, host), access_log=None, shutdown_timeout=0.5, auto_decompress=False)
    await runner.setup()
    try:
        await _listen(runner, host, port)
        ready(f"http://{guards.address(host)}:{runner.addresses[0][1]}/")
        await stop.wait()
    finally:
        views.close()
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int | None) -> None:
    try:
        await web.TCPSite(runner, host, _USUAL_PORT if port is None else port).start()
    except OSError as error:
        if port is not None:
            raise OSError(f"Cannot listen on {host} ({error.strerror}). Choose another --port or --host.") from None
        await _listen(runner, host, 0)


def _constant(body: bytes, kind: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return handle


def _handler(endpoint: Endpoint) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        if (request.content_length or 0) > UPLOAD_LIMIT:  # client_max_size stops a body of unstated length
            return _failure(TOO_LARGE, 413)
        return await asyncio.to_thread(_answer, endpoint, Query(request.query, await request.read()))

    return handle


def _answer(endpoint: Endpoint, query: Query) -> web.Response:
    try:
        answer = endpoint(query)
    except PendingError as pending:
        return web.json_response({"title": str(pending), "share": pending.share}, status=202)
    except (ValueError, OSError, MissingExtraError) as error:
        return _failure(str(error), 400)
    except Exception as error:
        log.exception("The viewer failed to answer a request.")
        return _failure(f"{type(error).__name__}: {error}", 500)
    return web.Response(body=answer) if isinstance(answer, bytes) else web.json_response(answer)


def _failure(message: str, status: int) -> web.Response:
    # A file name need not be valid Unicode.
    return web.Response(
        body=message.encode(errors="replace"), status=status, content_type="text/plain", charset="utf-8"
    )
