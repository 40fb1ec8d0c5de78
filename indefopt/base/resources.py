"""Threads and memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Event, Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from indefopt.base.cgroups import cgroup_headroom
from indefopt.base.errors import InputError, Setting

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)
#: In a worker of `thread_map`: a lock that all its workers share, and the threads that it had.
_pool: ContextVar[tuple[Any, int] | None] = ContextVar("pool", default=None)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be found too)

    return ThreadpoolController().select(user_api="blas")


def threads() -> int:
    """How many threads the current work may use.

    Unless `n_jobs` says otherwise it is BLAS's number, so that OMP_NUM_THREADS, threadpoolctl
    and joblib's workers limit indefopt as they limit NumPy.

    Returns
    -------
    int
        At least 1. Inside a call that `thread_map` has spread over threads, it is 1.
    """
    return _threads.get() or min((lib.num_threads for lib in _blas().lib_controllers), default=1)


@contextmanager
def using_threads(number: int | None) -> Iterator[None]:
    """Run the block on `number` threads, BLAS included. None changes nothing."""
    if number is None or number == threads():
        yield
        return
    token = _threads.set(number)
    try:
        with _blas().limit(limits=number):
            yield
    finally:
        _threads.reset(token)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep the threads for `thread_map` alone. Waking BLAS's for many small products is a loss."""
    number = threads()
    with using_threads(1):
        token = _threads.set(number)
        try:
            yield
        finally:
            _threads.reset(token)


def scipy_blas(size: int) -> AbstractContextManager[None]:
    """A context in which to run a SciPy factorisation: on one thread, unless it is large.

    NumPy and SciPy each have a pool, and one's idle threads spin on the cores that the other needs.

    Parameters
    ----------
    size : int
        The order of the matrix. From 3,000 up, the number of threads is left as it is.

    Returns
    -------
    context manager
        Limits BLAS's threads while it is entered.
    """
    return using_threads(1 if size < 3000 else None)


def thread_map(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Call a function on each item, on as many threads as `threads` allows.

    Parameters
    ----------
    function : callable
        Takes one item. It gains only if it releases the GIL, as NumPy and `compiled` code do.
        While calls run side by side, each is limited to one thread, BLAS included.
    items : sequence
        The arguments.

    Returns
    -------
    list
        The results, in the order of `items`. If a call raises an error, so does this.
    """
    workers = min(threads(), len(items)) if len(items) > 1 else 1
    if workers == 1:
        return [function(item) for item in items]
    abandoned, pool = Event(), (Lock(), threads())

    def enter() -> None:
        _threads.set(1)
        _abandoned.set(abandoned)
        _pool.set(pool)

    with using_threads(1), ThreadPoolExecutor(workers, initializer=enter) as executor:
        try:
            return list(executor.map(function, items))
        finally:
            abandoned.set()


@contextmanager
def taking_turns() -> Iterator[None]:
    """Let the workers of `thread_map` run the block one at a time, each with all the threads."""
    if (pool := _pool.get()) is None:
        yield
        return
    with pool[0]:
        left, narrow = _pool.set(None), _threads.set(pool[1])
        try:
            yield
        finally:
            _pool.reset(left)
            _threads.reset(narrow)


def has_remote_workers() -> bool:
    """Whether the user has chosen a backend of joblib that has several processes, such as Dask."""
    from joblib.parallel import get_active_backend

    backend, n_jobs = get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False):
        return False
    return bool(backend.effective_n_jobs(n_jobs or backend.default_n_jobs) > 1)


def stop_if_abandoned() -> None:
    """Pass Ctrl-C, or another worker's failure, on to a worker of `thread_map`."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise KeyboardInterrupt


def require_memory(size: float, job: str, *remedy: str | Setting) -> None:
    """Refuse at once a job that needs more memory than this process can have.

    That is the least that is left of the machine's memory, of the limit of a container or a
    Slurm job, and of the address space. A job of up to 128 MiB is never refused.

    Parameters
    ----------
    size : float
        The bytes that the job will allocate.
    job : str
        The subject of the message, as in "Decomposing the matrix".
    *remedy : str or Setting
        The parts of a sentence that says what to do instead.

    Raises
    ------
    InputError
        If the memory is not there.
    """
    if size > 2**27 and size > (available := _available_memory()):
        raise InputError(
            f"{job} needs about {size / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            "is available. ",
            *remedy,
        )


def _available_memory() -> float:
    import psutil

    process = psutil.Process()
    limits = [psutil.virtual_memory().available, cgroup_headroom()]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        limits.append(cap - process.memory_info().vms)
    return max(min(limits), 0)
