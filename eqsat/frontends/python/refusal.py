"""Ending a trace at something that only running the real function can do."""

from typing import NoReturn

from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.ir.nodes import Origin

MOVE_IT_OUT = "move that out of the optimized function"


def refuse_write(what: str, origin: Origin | None = None) -> NoReturn:
    advice = "return the new value and let the caller store it, or write into an array in place"
    raise Untraceable(f"it changes {what}, which is a side effect", advice, origin=origin)
