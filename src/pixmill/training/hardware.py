"""The device that a model runs on, and the other processes that share the work."""

import gc
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

import torch
from torch import distributed

from pixmill.errors import log

T = TypeVar("T")


def pick_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    return torch.device("mps" if torch.backends.mps.is_available() and not launched() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 is native. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def launched() -> bool:
    """Whether torchrun, or a launcher like it, started this process as one of several."""
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1


def ranks() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def is_leader() -> bool:
    """Whether this is the one process that writes and prints."""
    return distributed.get_rank() == 0 if ranks() > 1 else not launched() or os.environ["RANK"] == "0"


@contextmanager
def process_group() -> Iterator[None]:
    """Join the launcher's other processes, unless the caller has done so. Only the leader gives notices."""
    ours = launched() and ranks() == 1
    if ours:
        if (device := pick_device()).type == "cuda":
            torch.cuda.set_device(device)
        import_module("torch.distributed.nn")  # imported later, its default arguments would hold the group for ever
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    level = log.level
    log.setLevel(level if is_leader() else logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
        if ours:
            gc.collect()  # a DDP module holds the group, whose threads can abort a process that exits under them
            distributed.destroy_process_group()


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    values = [value] * ranks()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def from_leader(work: Callable[[], T]) -> T:
    """Run `work` on the leader alone. Every rank gets its result, or its error."""
    if ranks() == 1:
        return work()
    outcome: list[Any] = [None, None]
    if is_leader():
        try:
            outcome[0] = work()
        except (ValueError, OSError) as error:
            outcome[1] = error
    distributed.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    result: T = outcome[0]
    return result


def share_buffers(network: torch.nn.Module) -> None:
    """Give every rank the leader's batch-norm statistics, so that all of them score one and the same model."""
    if ranks() > 1:
        for buffer in network.buffers():
            distributed.broadcast(buffer, 0)
