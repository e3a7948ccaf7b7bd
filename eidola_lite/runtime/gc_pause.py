"""Python's search for garbage, paused while it could find none."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A run or an import keeps nearly all that it allocates, so searching meanwhile would only cost a third more."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def survivors_left_alone() -> Iterator[None]:
    """Search only what is allocated from now on. Beside a million designs, a run would else take twice as long."""
    was_frozen = gc.get_freeze_count() > 0
    gc.freeze()
    try:
        yield
    finally:
        if not was_frozen:
            gc.unfreeze()
