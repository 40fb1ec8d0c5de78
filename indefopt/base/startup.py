"""Quicker imports and compilation, which are most of the time of a short script."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")


def with_room(job: Callable[..., Outcome], *args: Any, **kwargs: Any) -> Outcome:
    """Call a job that recurses deeply."""
    return job(*args, **kwargs)


# CPython keeps frames in chunks of 16 kB, and asks the system for one whenever a call crosses into
# the next: a fifth of the compiler's time. A frame this large gets a chunk with room for the rest.
with_room.__code__ = with_room.__code__.replace(co_stacksize=2**15)


def starting_up(job: Callable[..., Outcome], *args: Any, **kwargs: Any) -> Outcome:
    """Call a job that recurses deeply and makes many objects, with garbage collection paused."""
    collects = gc.isenabled()
    gc.disable()
    try:
        return with_room(job, *args, **kwargs)
    finally:
        if collects and not gc.get_freeze_count():
            gc.freeze()  # This pair moves the new objects to the oldest generation, unvisited.
            gc.unfreeze()
        if collects:
            gc.enable()
