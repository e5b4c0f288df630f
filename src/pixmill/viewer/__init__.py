"""A local web page for looking at data, growing a region in a scan, and trying a model."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pixmill.errors import log, require


def serve(
    path: str | os.PathLike[str],
    model: str | os.PathLike[str] | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    ready: Callable[[str], None] = print,
    **options: Any,
) -> None:
    """Serve the page until Ctrl-C. `ready` gets its address, and `options` are those of `pm.open`."""
    require("view", "aiohttp")
    from pixmill.layouts import survey
    from pixmill.viewer import guards, server
    from pixmill.viewer.views import Views

    data = survey(path, **options)  # data with bad files is what most needs looking at
    if not len(data) and data.catalog.problems:
        raise data.catalog.problems[0]
    views = Views(data, Path(path).resolve().name, None if model is None else os.fspath(model))
    if guards.address(host) not in guards.LOOPBACK:
        log.warning("There is no password: anyone who can reach %s can see this data. An SSH tunnel is safer.", host)
    with suppress(KeyboardInterrupt):
        asyncio.run(server.run(views, host, port, ready, asyncio.Event()))
