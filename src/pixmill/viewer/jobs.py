"""Long work that goes on in the background while the page stays in use."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")
Progress = Callable[[float, float], None]

# A request waits this long for a job. Longer, and waiting requests would use up the browser's few connections.
_PATIENCE = 0.25


class PendingError(Exception):
    """The answer is not ready: the page shows the title and asks again."""

    def __init__(self, title: str, share: float | None) -> None:
        super().__init__(title)
        self.share = share


class Job(Generic[T]):
    """Work that runs once, from when it is first wanted, on a thread that does not hold up Ctrl-C."""

    def __init__(self, title: str, work: Callable[[Progress], T]) -> None:
        self._title = title
        self._work = work
        self._share: float | None = None
        self._future: Future[T] = Future()
        self._started = threading.Lock()

    def start(self) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._run, name="pixmill-job", daemon=True).start()

    def ready(self) -> bool:
        """Whether `result` would return."""
        self.start()
        return bool(wait([self._future], _PATIENCE).done) and self._future.exception() is None

    def result(self) -> T:
        """What the work returned or raised, or PendingError while it goes on."""
        self.start()
        if not wait([self._future], _PATIENCE).done:
            raise PendingError(self._title, self._share)
        return self._future.result()

    def _run(self) -> None:
        try:
            self._future.set_result(self._work(self._report))
        except Exception as error:
            self._future.set_exception(error)

    def _report(self, done: float, total: float) -> None:
        self._share = done / total if total else None
