"""Keeping other web sites away from the user's data."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

LOOPBACK = frozenset({"127.0.0.1", "localhost", "[::1]"})
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # pixels can be patient data, so they stay out of the browser's disk cache
}


def address(host: str) -> str:
    """A host as a URL spells it."""
    return f"[{host}]" if ":" in host else host.lower()


def same_origin(listening_on: str) -> Middleware:
    """Refuse every request, a WebSocket handshake too, unless our own page sent it to a name of ours."""
    names = LOOPBACK | {address(listening_on)}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        # Any port will do, because an SSH tunnel changes it. The name is what DNS rebinding cannot fake.
        if re.sub(r":\d+$", "", host) not in names:
            raise web.HTTPForbidden(text="This host name is not the viewer's. Use localhost or 127.0.0.1.")
        if request.headers.get("Origin", f"http://{host}").lower() != f"http://{host}" or _is_embedded(request):
            raise web.HTTPForbidden(text="The viewer answers only its own page.")
        return await handler(request)

    return guard


def _is_embedded(request: web.Request) -> bool:
    """Whether another site asks through a tag such as <img>, which sends no Origin. A link to the page is fine."""
    foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    return foreign and not (request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document")


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
