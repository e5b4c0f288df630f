"""3D frames from a process of their own.

VTK wants a main thread, can take seconds a frame without a GPU, and crashes where there is no OpenGL at all.
None of that may reach the slices.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Hashable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from pixmill import pictures
from pixmill.errors import require
from pixmill.raster import Raster
from pixmill.rendering import Scene

Settings = dict[str, tuple[Hashable, tuple[Any, ...]]]
"""By the name of a Scene method: a key that changes whenever its arguments do, and those arguments."""


class Renderer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._scan: Raster | None = None
        self._sent: dict[str, Hashable] = {}

    def frame(self, scan: Raster, settings: Settings, size: tuple[int, int]) -> bytes:
        """A PNG of (width, height). Only what has changed since the last frame is sent to the process."""
        require("view", "pyvista")
        with self._lock:
            new = scan is not self._scan
            calls = {name: values for name, (key, values) in settings.items() if new or self._sent[name] != key}
            self._scan = None  # if this frame fails, the next starts afresh
            answer = self._ask((scan if new else None, calls, size))
            if isinstance(answer, str):
                raise ValueError(f"The 3D view failed: {answer}")
            self._scan, self._sent = scan, {name: key for name, (key, _) in settings.items()}
            return answer

    def close(self) -> None:
        if self._worker is not None:
            self._worker[0].kill()
            self._worker[0].join()

    def _ask(self, message: object) -> bytes | str:
        if self._worker is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            with theirs:
                process = context.Process(target=_work, args=(theirs,), daemon=True)
                process.start()
            self._worker = process, ours
        try:
            self._worker[1].send(message)
            answer: bytes | str = self._worker[1].recv()
        except (EOFError, OSError):
            return (
                "its process has stopped, which usually means that there is no OpenGL. On Debian or Ubuntu, run "
                "`apt install libosmesa6` and start the viewer again. The slices work without it."
            )
        return answer


def _work(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle
    if hasattr(os, "nice"):
        os.nice(19)  # software rendering takes every core that the slices leave
    scene = None
    with suppress(EOFError, OSError):  # the server has gone
        while True:
            scan, calls, size = pipe.recv()
            try:
                if scan is not None:
                    if scene is not None:
                        scene.close()
                    scene = Scene(scan, size)
                assert scene is not None
                for name, values in calls.items():
                    getattr(scene, name)(*values)
                answer: bytes | str = pictures.png(scene.screenshot(size))
            except Exception as error:
                answer = str(error)
            pipe.send(answer)
