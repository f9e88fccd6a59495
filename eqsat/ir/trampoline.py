"""Recursion that does not use Python's stack, for walks as deep as a user's program."""

from collections.abc import Generator
from typing import Any, TypeAlias

Recursion: TypeAlias = Generator[Any, Any, Any]


def run(call: Recursion) -> Any:
    """Run a generator that makes a recursive call by yielding the callee's generator, and is sent its result."""
    stack, result = [call], None
    error: Exception | None = None
    while stack:
        try:
            stack.append(stack[-1].throw(error) if error else stack[-1].send(result))
            result = error = None
        except StopIteration as finished:
            stack.pop()
            result, error = finished.value, None
        except Exception as raised:
            stack.pop()
            error = raised
    if error:
        raise error
    return result
