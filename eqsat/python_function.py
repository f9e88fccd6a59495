"""An optimized Python function: finds or makes the specialisation for each call, or runs the function itself."""

import dis
import functools
import os
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from eqsat.compiled import Compiled
from eqsat.errors import FallbackWarning, LimitError, MissingExtraError, ProgramError, UnsupportedError
from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.recording import CURRENT
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.python.calls import TraceError, definition_of, trace_call
from eqsat.frontends.python.capture import Transparent
from eqsat.frontends.python.inputs import Numbers
from eqsat.optimized import BoundedCache, Optimized
from eqsat.options import Options
from eqsat.report import Report
from eqsat.specialisation import OverlapError, Specialisation

MAX_RECOMPILATIONS = 16  # for the same types of arguments; past it, compiling backs off

Args = tuple[Any, ...]
Keywords = dict[str, Any]


class PythonFunction(Optimized, Transparent):
    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __init__(self, function: Callable[..., Any], options: Options, strict: bool) -> None:
        self.binds = isinstance(function, types.FunctionType)
        function = function.__func__ if isinstance(function, staticmethod) else function
        functools.update_wrapper(self, function, updated=())
        super().__init__(options)
        self.strict = strict
        self._numbers = Numbers()
        self._declined: BoundedCache[str] = BoundedCache()  # why, by the rough kind of the arguments
        self._misses: BoundedCache[int] = BoundedCache()  # how many, by the exact types of the arguments
        self._active: Specialisation | None = None  # the latest call's
        self._fallback: str | None = None  # why the latest call ran in NumPy, if it did
        self._has_warned = False
        self._is_routed = False  # whether calls go straight to the active specialisation's native entry
        self._locks: dict[int, Any] = {}  # by process, because a forked child inherits a lock but not its holder

    def _dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        """Every call that the active specialisation's native guards do not admit."""
        found, given = self._find(args, kwargs)
        if found is None:
            if CURRENT.get(None) is not None:
                return self.__wrapped__(*args, **kwargs)
            raised = None  # the function runs outside the handler, so that its errors are not chained to the trace's
            try:
                found, given = self._find_or_compile(args, kwargs)
            except TraceError as failure:
                raised = failure
            if found is None:
                return self.__wrapped__(*args, **kwargs) if raised is None else self._confirm(raised, args, kwargs)
        try:
            return found.run(given)
        except OverlapError:
            pass
        except AssumptionError as error:
            if self.strict:
                raise
            self._warn(str(error))
        except Exception:
            if not found.handles_errors:
                raise
        return self.__wrapped__(*args, **kwargs)

    __call__ = _dispatch

    def specialise(self, /, *args: Any, **kwargs: Any) -> None:
        try:
            self._find_or_compile(args, kwargs)
        except TraceError as failure:
            if not _is_tracers_fault(failure.error):
                raise failure.error from None
            self._decline(args, kwargs, self._gap(failure.error))

    def _find(self, args: Args, kwargs: Keywords) -> tuple[Any, Any]:
        active = self._active
        if active is not None and (given := active.bind(args, kwargs)) is not None:
            if not self._is_routed:
                self._route(active.entry)
            return active, given
        for candidate in self.specialisations.newest_first():
            if candidate is not active and (given := candidate.bind(args, kwargs)) is not None:
                self._activate(candidate)
                self._route(None)  # rerouting is slow, so it waits for the same kind of call to come twice
                return candidate, given
        return None, None

    def _activate(self, specialisation: Specialisation) -> None:
        self._active, self._fallback = self.specialisations.put(specialisation, specialisation), None

    def _route(self, entry: Callable[..., Any] | None) -> None:
        if entry is not None or self._is_routed:
            self._is_routed = entry is not None
            self.route_calls_to(entry or self._dispatch)

    def _find_or_compile(self, args: Args, kwargs: Keywords) -> tuple[Any, Any]:
        if reason := self._declined.get(_kind(args, kwargs, rough=True)):
            self._fall_back(reason)
            return None, None
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            found, given = self._find(args, kwargs)  # another thread may have compiled it meanwhile
            if found is not None or self._is_thrashing(args, kwargs):
                return found, given
            try:
                found, given = self._compile(args, kwargs)
            except Untraceable as refusal:
                self._decline(args, kwargs, refusal)
                return None, None
            self._activate(found)
            self._route(found.entry)
            return found, given

    def _compile(self, args: Args, kwargs: Keywords) -> tuple[Specialisation, Args]:
        started = time.perf_counter()
        try:
            traced = trace_call(self.__wrapped__, args, kwargs, self.options.limits, self._numbers)
        except TraceError as failure:
            if not self.strict:
                raise
            if _is_tracers_fault(failure.error):
                raise self._gap(failure.error) from failure.error
            raise failure.error from failure.error.__cause__
        seconds = time.perf_counter() - started
        try:
            specialisation = Specialisation(traced, self.options, self._dispatch)
        except MissingExtraError:
            raise
        except Exception as error:
            # With options of the user's own, the fault may be in them, and must be seen.
            is_ours = self.options == Options(fast_math=self.options.fast_math, limits=self.options.limits)
            if self.strict or not (is_ours or isinstance(error, UnsupportedError | LimitError)):
                raise
            raise Untraceable(f"compiling failed: {error}", origin=definition_of(self.__wrapped__)) from error
        specialisation.compiled.report.seconds["trace"] = seconds
        return specialisation, tuple(read.value for read in traced.given)

    def _is_thrashing(self, args: Args, kwargs: Keywords) -> bool:
        """Whether to skip this compilation. Only the 32nd miss compiles, then the 64th, in case the values settle."""
        kind = _kind(args, kwargs, rough=False)
        misses = self._misses.put(kind, (self._misses.get(kind) or 0) + 1)
        if self.strict or misses <= MAX_RECOMPILATIONS or misses.bit_count() == 1:
            return False
        reason = "a value that the compiled code is specialised on changes from call to call"
        advice = "pass what changes as a float or an array, and do not branch on it"
        self._fall_back(str(Untraceable(reason, advice, origin=definition_of(self.__wrapped__))))
        return True

    def _decline(self, args: Args, kwargs: Keywords, refusal: Untraceable) -> None:
        if self.strict:
            kind = _PastLimitError if "past the limit" in refusal.reason else UnsupportedError
            raise kind(str(refusal)) from refusal.__cause__
        self._fall_back(self._declined.put(_kind(args, kwargs, rough=True), str(refusal)))

    def _fall_back(self, reason: str) -> None:
        self._route(None)
        self._active, self._fallback = None, reason
        self._warn(reason)

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            name, (file, line, *_) = getattr(self, "__qualname__", "the function"), definition_of(self.__wrapped__)
            warnings.warn_explicit(f"eqsat runs {name} in NumPy: {reason}", FallbackWarning, file, line)

    def _confirm(self, failure: TraceError, args: Args, kwargs: Keywords) -> Any:
        """The trace raised. The real function says whether that was its own error or a gap in the tracer."""
        error, arrays = failure.error, failure.written
        saved = [array.copy() for array in arrays]
        try:
            result = self.__wrapped__(*args, **kwargs)
        except Exception as real_error:
            if isinstance(error, type(real_error)):  # as a compiled call would, it fails with its arguments unchanged
                for array, before in zip(arrays, saved):
                    array[...] = before
                if isinstance(error, ProgramError):
                    raise error from None
            raise
        self._decline(args, kwargs, self._gap(error))
        return result

    def _gap(self, error: Exception) -> Untraceable:
        origin, frame = definition_of(self.__wrapped__), error.__traceback__
        while frame is not None:
            if frame.tb_frame.f_code.co_filename == origin.file:
                origin = origin._replace(line=frame.tb_lineno)
            frame = frame.tb_next
        return Untraceable(f"tracing failed with {type(error).__name__}: {error}", origin=origin)

    def current(self) -> Compiled:
        if self._fallback is not None:
            raise UnsupportedError(f"nothing is compiled, because the function runs in NumPy: {self._fallback}")
        return self._active.displayed if self._active else super().current()

    @property
    def report(self) -> Report:
        if self._fallback is not None:
            return Report(fallback=self._fallback)
        return self._active.report if self._active else super().report

    def explain(self) -> Any:
        return super().explain() if self._fallback is None else f"The function runs in NumPy: {self._fallback}"

    def binder(self) -> Callable[..., Any]:
        return self._active.bind if self._active else super().binder()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return types.MethodType(self, instance) if instance is not None and self.binds else self

    def __repr__(self) -> str:
        return f"<optimized {self.__wrapped__!r}>"

    def __reduce__(self) -> Any:
        """Compiled code is not pickled: the other process traces again, and has its own disk cache."""
        found: Any = sys.modules.get(self.__module__)
        for name in getattr(self, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        if found is not self:
            return PythonFunction, (self.__wrapped__, self.options, self.strict)
        if self.__module__ != "__main__" or not isinstance(self.__wrapped__, types.FunctionType):
            return self.__qualname__
        return PythonFunction, (self._portable, self.options, self.strict)

    @functools.cached_property
    def _portable(self) -> Any:
        """The function, under a name that leads to it. pickle sends the name, and cloudpickle sends the code."""
        real: Any = self.__wrapped__
        twin = types.FunctionType(real.__code__, real.__globals__, real.__name__, real.__defaults__, real.__closure__)
        twin.__kwdefaults__, twin.__qualname__ = real.__kwdefaults__, f"{self.__qualname__}._portable"
        vars(twin).update(vars(real))
        return twin


class _PastLimitError(UnsupportedError, LimitError):
    """A trace past a limit is both."""


def _is_tracers_fault(error: Exception) -> bool:
    """Whether the real function would probably not have raised this."""
    if isinstance(error, ProgramError):
        return False
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    if frame and frame.tb_frame.f_globals.get("__name__", "").startswith("eqsat.frontends."):
        was_meant = frame.tb_frame.f_code.co_code[frame.tb_lasti] == dis.opmap["RAISE_VARARGS"]
        is_call = frame.tb_frame.f_code.co_name == "_call"
        if not (was_meant or is_call or isinstance(error, IndexError | ValueError | ArithmeticError)):
            return True
    return any(name in str(error) for name in ("Traced", "Foreign", "type_of"))


def _kind(args: Args, kwargs: Keywords, rough: bool) -> Hashable:
    """The types of a call's arguments. The rough kind knows sizes to a factor of two, and flags by value."""
    kinds: list[Any] = list(kwargs)
    for value in (*args, *kwargs.values()):
        kind = type(value)
        if kind is np.ndarray:
            kinds.append((value.dtype, value.ndim, value.size.bit_length()) if rough else (value.dtype, value.shape))
        elif rough and (kind is bool or kind is str or kind is int):
            kinds.append((kind, value.bit_length() if kind is int else value))
        else:
            kinds.append(kind)
    return tuple(kinds)
