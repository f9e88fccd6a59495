"""`optimize`, and the choice of a front end."""

import functools
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, overload

from eqsat.errors import ProgramError, unknown_name
from eqsat.limits import Limits
from eqsat.optimized import Optimized
from eqsat.options import Options

_NO_TARGET: Any = object()


def _is_mlir(target: Any) -> bool:
    return isinstance(target, str | bytes | os.PathLike)


def _is_jitted(target: Any) -> bool:
    # `Wrapped` is a protocol. Testing for it adds `__annotations__` to the target's class, which guards would see.
    return "jax" in sys.modules and hasattr(target, "lower") and isinstance(target, sys.modules["jax"].stages.Wrapped)


def _module(name: str) -> Any:
    return importlib.import_module(f"eqsat.{name}")


# The first front end that accepts the target gets it, with the options and `strict`.
_FRONT_ENDS: tuple[tuple[Callable[[Any], bool], Callable[[Any, Options, bool], Optimized]], ...] = (
    (_is_mlir, lambda target, options, _: _module("mlir_function").MlirFunction(target, options)),
    (_is_jitted, lambda target, options, _: _module("jax_function").JaxFunction(target, options)),
    (callable, lambda target, options, strict: _module("python_function").PythonFunction(target, options, strict)),
)


@overload
def optimize(
    target: Callable[..., Any] | str | bytes | os.PathLike[str],
    /,
    *examples: Any,
    rules: Any = ...,
    cost: Any = ...,
    extractor: Any = ...,
    fast_math: bool = ...,
    limits: Limits | Mapping[str, float] | None = ...,
    strict: bool = ...,
) -> Optimized: ...


@overload
def optimize(
    *,
    rules: Any = ...,
    cost: Any = ...,
    extractor: Any = ...,
    fast_math: bool = ...,
    limits: Limits | Mapping[str, float] | None = ...,
    strict: bool = ...,
) -> Callable[[Callable[..., Any]], Optimized]: ...


def optimize(
    target: Any = _NO_TARGET,
    /,
    *examples: Any,
    rules: Any = Options.rules,
    cost: Any = Options.cost,
    extractor: Any = Options.extractor,
    fast_math: bool = False,
    limits: Limits | Mapping[str, float] | None = None,
    strict: bool = False,
) -> Any:
    """Optimize a NumPy function, a jitted JAX function, or MLIR given as text or a path.

    With example arguments it compiles now, and otherwise on the first call. With keywords alone it is a decorator.

    Args:
        rules: Rule objects, and the names of rules or of sets of them.
        cost: The name of a cost model, or a callable from a node to a float.
        extractor: The name of an extractor, or an extractor.
        fast_math: Also allow identities that hold only for real numbers.
        limits: Bounds on the work of one compilation: a `Limits`, or a dict of its fields.
        strict: Raise `UnsupportedError` for a function that cannot be compiled, instead of running it in NumPy.
    """
    options = checked_options(rules, cost, extractor, fast_math, limits)
    if target is _NO_TARGET:
        return functools.partial(_optimize, options=options, strict=strict)
    return _optimize(target, *examples, options=options, strict=strict)


def checked_options(
    rules: Any = None,
    cost: Any = Options.cost,
    extractor: Any = Options.extractor,
    fast_math: bool = False,
    limits: Any = None,
) -> Options:
    """From the keywords of `optimize`."""
    options = Options(_as_rules(rules), cost, extractor, bool(fast_math), _as_limits(limits))
    _check_names(options)
    return options


def _optimize(target: Any, *examples: Any, options: Options, strict: bool) -> Optimized:
    if isinstance(target, Optimized):
        target = getattr(target, "__wrapped__", target)
    for accepts, front_end in _FRONT_ENDS:
        if accepts(target):
            optimized = front_end(target, options, strict)
            if examples:
                optimized.specialise(*examples)
            return optimized
    raise ProgramError(f"optimize takes a function, MLIR text or a path, not {type(target).__name__}")


def _check_names(options: Options) -> None:
    """A misspelling is an error at once, and not only if something gets compiled. A cache hit needs no registry."""
    if options.rules != Options.rules:
        import eqsat_rules

        sets = set(eqsat_rules.SETS)
        eqsat_rules.resolve(rule for rule in options.rules if isinstance(rule, str) and rule not in sets)
    for what, name, default, registry in (
        ("cost model", options.cost, Options.cost, "eqsat_extract.cost_models:COST_MODELS"),
        ("extractor", options.extractor, Options.extractor, "eqsat_extract.extractors:EXTRACTORS"),
    ):
        if isinstance(name, str) and name != default and name not in (known := pkgutil.resolve_name(registry)):
            raise unknown_name(what, name, known)


def _as_rules(rules: Any) -> tuple[Any, ...]:
    if rules is None:
        return Options.rules
    return tuple(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else (rules,)


def _as_limits(limits: Any) -> Limits:
    if limits is None or isinstance(limits, Limits):
        return limits or Limits()
    if not isinstance(limits, Mapping):
        raise ProgramError(f"limits must be an eqsat.Limits or a dict of its fields, not {type(limits).__name__}")
    known = [field.name for field in fields(Limits)]
    for name in limits:
        if name not in known:
            raise unknown_name("limit", name, known)
    return Limits(**limits)
