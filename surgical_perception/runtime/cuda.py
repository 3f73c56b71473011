"""The runner's calls to CUDA. On a CPU, all but `capture` do nothing."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, TypeVar

import torch

T = TypeVar("T")

# A first call may synchronise the whole device, which would spoil a capture in another thread.
CAPTURING = threading.RLock()


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


def capture(work: Callable[[], T], device: torch.device) -> tuple[Callable[[], None], T]:
    """A function that does `work` again, and the result whose tensors it writes to. Hold `CAPTURING`."""
    # On a stream that ran nothing yet, cuBLAS's workspace goes into the graph's own memory.
    # A shared one is freed under the graph as soon as any code uses torch.compile's graphs.
    with torch.cuda.stream(torch.cuda.Stream(device, priority=-1)):
        pool = torch.cuda.graph_pool_handle()
        try:
            return _record(work, pool)
        except Exception:
            # torch leaves its allocator and its random generator in the capture that failed.
            with suppress(Exception):
                torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
                torch._C._cuda_releasePool(torch.cuda.current_device(), pool)
            with suppress(RuntimeError):
                _record(lambda: torch.zeros(1, device=device), torch.cuda.graph_pool_handle())
            raise


def _record(work: Callable[[], T], pool: Any) -> tuple[Callable[[], None], T]:
    # Not torch.cuda.graph, which stalls other threads: it synchronises, and empties the allocators' caches.
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool, capture_error_mode="thread_local")
    try:
        result = work()
    except BaseException:
        with suppress(RuntimeError):  # It would hide the cause.
            graph.capture_end()
        raise
    graph.capture_end()
    return graph.replay, result


def using(device: torch.device) -> AbstractContextManager[Any]:
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def beside_frames(device: torch.device) -> AbstractContextManager[Any]:
    """For another thread's work, so that frames do not queue behind it."""
    return torch.cuda.stream(torch.cuda.Stream(device)) if device.type == "cuda" else nullcontext()


def wait(device: torch.device) -> None:
    """For this thread's work only."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def release_memory(device: torch.device) -> None:
    if device.type == "cuda":
        with CAPTURING, suppress(RuntimeError):  # The device may be lost.
            torch.cuda.empty_cache()


def is_fatal(error: BaseException) -> bool:
    """Whether `error` has left a GPU unusable for this process, as an illegal address does.

    cuDNN, cuBLAS and Triton each word that differently, so this asks the device.
    """
    if not isinstance(error, RuntimeError) or not torch.cuda.is_initialized():
        return False
    used = [index for index in range(torch.cuda.device_count()) if torch.cuda.memory_reserved(index)]
    # A passing error may be reported once more, a sticky one every time.
    return any(not (_answers(index) or _answers(index)) for index in used)


def _answers(index: int) -> bool:
    try:
        wait(torch.device("cuda", index))
    except RuntimeError:
        return False
    return True
