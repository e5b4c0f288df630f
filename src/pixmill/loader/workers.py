"""The threads of one pass."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from pixmill.system import readers


class Workers:
    """Plain threads on a queue: a future for each task would cost as much as a small batch."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.readers = ThreadPoolExecutor(readers(), "pixmill-read")  # it starts threads only when it is used
        self._stopped, self._process = False, os.getpid()
        self._threads: list[threading.Thread] = []

    def start(self, count: int) -> None:
        """Have at least so many running."""
        while len(self._threads) < count:
            self._threads.append(threading.Thread(target=self._work, name="pixmill", daemon=True))
            self._threads[-1].start()

    def _work(self) -> None:
        while (task := self.tasks.get()) and not self._stopped:
            task()
            del task  # it refers to a batch, whose memory should be free once the caller lets go

    @property
    def forked(self) -> bool:
        """Whether this is a child process, in which the threads do not exist."""
        return os.getpid() != self._process

    def stop(self) -> None:
        if self.forked:
            return
        self._stopped = True
        for _ in self._threads:
            self.tasks.put(None)
        own = threading.current_thread().name.startswith("pixmill")  # the garbage collector runs in any thread
        self.readers.shutdown(wait=not own, cancel_futures=True)
        for thread in self._threads:
            if not own and thread.is_alive():
                thread.join()
