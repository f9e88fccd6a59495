"""Pauses Python's cycle collector during a compilation.

Compiling makes millions of small tuples and hardly a cycle. Each full collection would walk them all, and all that a
framework in the same process holds, for about a third of the time.
"""

import contextlib
import gc
import os
from collections.abc import Iterator

_pauses: list[None] = []


def _resume() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume)  # the thread that would have resumed it is not in the child


@contextlib.contextmanager
def paused_collector() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    try:
        _pauses.append(None)
        gc.disable()
        yield
    finally:
        _resume()
