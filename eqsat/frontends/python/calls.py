"""Trace one call of a Python function."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

import numpy as np

from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.refusals import RAISED, Untraceable, user_line
from eqsat.frontends.numpy.trace import Flavour, Trace
from eqsat.frontends.python import functions
from eqsat.frontends.python.capture import Capture
from eqsat.frontends.python.inputs import Input, Numbers, is_table
from eqsat.frontends.python.reads import Read
from eqsat.frontends.python.results import Built, Output, Recipe, Results
from eqsat.ir.nodes import Origin, Program
from eqsat.limits import Limits

MAX_ATTEMPTS = 8  # then every number is a constant
_BYTE_ORDER_NAMES = {"view", "byteswap", "byteorder", "isnative", "newbyteorder", "tobytes", "frombuffer"}


class TraceError(Exception):
    """The traced function raised `error`, after writing to the stand-ins of the arrays in `written`."""

    def __init__(self, error: Exception, written: Sequence[np.ndarray]) -> None:
        self.error, self.written = error, written


@dataclass(frozen=True)
class TracedCall:
    program: Program
    displayed: Program  # as the user wrote it: it raises its own errors, and returns the views and arguments too
    inputs: Sequence[Input]  # one for each parameter
    reads: Sequence[Read]
    given: Sequence[Read]  # the values that `recipe` refers to; the inputs come first
    distinct: Sequence[Read]  # no two of these may be one object
    recipe: Recipe
    handles_errors: bool  # the function may catch an error that the program raises
    may_need_rerun: bool  # the program may raise an error after which the function must run in NumPy
    has_views: bool  # some results need no computing


def trace_call(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], limits: Limits, numbers: Numbers
) -> TracedCall:
    """Raises `Untraceable` or `TraceError`. It changes nothing, and so may run the function again."""
    pinned_before, reported, traces_elements = set(numbers.pinned), None, False
    for attempt in itertools.count(1):
        capture = Capture(Trace(limits), numbers)
        capture.trace.traces_elements = traces_elements
        try:
            return _attempt(capture, function, args, kwargs)
        except Untraceable as refusal:
            if refusal.origin == user_line():  # outside the function's lines
                refusal.origin = definition_of(function)
            failure: Untraceable | TraceError = refusal
        except Exception as error:
            failure = TraceError(error, [given.read.value for given in capture.inputs if given.is_written])
        # An attempt with a constant table fails if it writes the table, which is not the user's problem.
        is_users = reported is None or isinstance(failure, Untraceable) or "read-only" not in str(failure.error)
        if is_users and not traces_elements:
            reported = failure
        if capture.trace.ops > limits.ops:
            break
        if more := _worth_pinning(capture, failure, attempt):
            numbers.pinned |= more
        elif isinstance(failure, Untraceable) and capture.trace.gave_real_elements:
            # An array that is made from a real scalar, as by `zeros[0][None]`, cannot take traced values.
            numbers.pinned, traces_elements = set(pinned_before), True
        else:
            break
    numbers.pinned = pinned_before
    assert reported is not None
    raise reported


def _worth_pinning(capture: Capture, failure: BaseException, attempt: int) -> set[Hashable]:
    """The places whose values, as constants, may let the next attempt get further."""
    if (needed := getattr(failure, "scalars", ())) and attempt < MAX_ATTEMPTS:
        return {capture.inputs[number].read.path for number in needed}
    arrays = [given for given in capture.inputs if given.traced.flavour is Flavour.ARRAY]
    tables = {given.read.path for given in arrays if is_table(given.read) and not given.is_written}
    if isinstance(failure, Untraceable) and tables - capture.numbers.pinned:
        return tables
    return {given.read.path for given in capture.inputs if given.traced.flavour is not Flavour.ARRAY}


def _attempt(capture: Capture, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TracedCall:
    trace = capture.trace
    with trace:
        positional, named = (
            capture.record(Read(None, *root)) for root in (("args", None, args), ("kwargs", None, kwargs))
        )
        positional.expect("sized")
        values = capture.item_stand_ins(positional)
        keywords = capture.stand_in(named)
        returned = _call(capture.stand_in_for_fixed(function), values, keywords)
        for check in capture.final_checks:
            check()
        results = Results(capture, returned)
    code = list(capture.all_code())
    _require_faithful(capture, code)
    has_views = len(results.arrays) > len(results.outputs)
    name = getattr(function, "__name__", "")
    program = replace(
        trace.finish(results.outputs), name=name if name.isidentifier() else "main", any_layout=results.unordered
    )
    displayed = replace(trace.finish(results.arrays), name=program.name) if has_views else program
    recipe, calls = results.recipe, [node for node in program.nodes if node.op == "call"]
    if trace.checks and len(calls) == 1 and not program.writes:
        program, recipe = _with_checks_last(program, recipe)
    distinct = capture.distinct_objects() if any(map(functions.compares_identities, code)) else []
    handles_errors = any(part.co_exceptiontable for part in code)
    assumes = any(check.error is AssumptionError for check in trace.checks)
    may_need_rerun = assumes or (handles_errors and bool(calls))
    return TracedCall(
        program,
        displayed,
        capture.inputs,
        capture.reads,
        results.given,
        distinct,
        recipe,
        handles_errors,
        may_need_rerun,
        has_views,
    )


def _with_checks_last(program: Program, recipe: Recipe) -> tuple[Program, Recipe]:
    """With nothing to undo, a program can return what its checks found, and so needs no call into Python midway."""
    (check,) = program.effects
    raise_first = check.attr.detail.function
    findings = [Output(len(program.results) + k, Flavour.SCALAR) for k in range(len(check.args))]

    def checked(parts: list[Any]) -> Any:
        result = parts.pop()
        raise_first(*parts)
        return result

    return replace(program, results=program.results + check.args, effects=()), Built(checked, (*findings, recipe))


def _require_faithful(capture: Capture, code: Sequence[CodeType]) -> None:
    """Refuse the few constructs that would tell a stand-in from the real value without failing."""
    is_swapped = any(given.is_staged and not given.read.value.dtype.isnative for given in capture.inputs)
    scalars = [k for k, given in enumerate(capture.inputs) if given.traced.flavour is not Flavour.ARRAY]
    for part in code:
        origin = Origin(part.co_filename, part.co_firstlineno)
        if is_swapped and _BYTE_ORDER_NAMES.intersection(part.co_names):
            raise Untraceable("it looks at the bytes of a byte-swapped array", "convert it with astype", origin=origin)
        if scalars and functions.uses(part, "MATCH_CLASS"):
            raise Untraceable("it matches on types", scalars=scalars, origin=origin)
        if "type" in part.co_names and functions.compares_scalar_types(part):
            raise Untraceable("it compares a dtype's `type` with `is`", "compare the dtype with ==", origin=origin)


def _call(copied: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A bare `except:` in the function cannot hide that the trace has failed."""
    raised: list[Untraceable] = []
    token = RAISED.set(raised)
    try:
        return copied(*args, **kwargs)
    finally:
        RAISED.reset(token)
        for refusal in raised:
            if refusal.__traceback__ and type(refusal.__traceback__.tb_frame.f_globals) is functions.Globals:
                raise refusal


def definition_of(function: Any) -> Origin:
    function = getattr(function, "func", function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return Origin(code.co_filename, code.co_firstlineno) if code else user_line()
