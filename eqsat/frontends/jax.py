"""A jitted JAX function as a program, by way of the StableHLO that JAX lowers it to."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np
from jax.extend import core, source_info_util

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir import read_module
from eqsat.frontends.mlir.dialects import LOWERINGS
from eqsat.frontends.mlir.indexing import scatter
from eqsat.frontends.mlir.reader import Lowering
from eqsat.frontends.mlir.terms import unchanged
from eqsat.ir.nodes import Program
from eqsat.limits import Limits

_LARGEST_LITERAL = 64  # elements; a larger captured array becomes an argument

_LOWERINGS: dict[str, Lowering] = {
    **LOWERINGS,
    "sdy.sharding_constraint": unchanged,
    "stablehlo.scatter": functools.partial(scatter, drops_windows=True),  # as JAX documents
}


class Staged(NamedTuple):
    program: Program  # over the leaves of the arguments, and then `captured`
    captured: tuple[np.ndarray, ...]
    argument_types: Sequence[Any]  # JAX's abstract values, one for each leaf
    result_types: Sequence[Any]
    result_tree: Any


def stage(function: Any, args: Sequence[Any], kwargs: dict[str, Any], limits: Limits) -> Staged:
    traced = function.trace(*args, **kwargs)
    closed, name = traced.jaxpr, traced.fun_name
    captured = {id(x): x for x in _constants(closed) if np.size(x) > _LARGEST_LITERAL}
    if any(isinstance(x, jax.core.Tracer) for x in _constants(closed)):
        raise UnsupportedError(f"{name} captures a value that an enclosing JAX transformation is tracing")

    def main(leaves: Sequence[Any], hoisted: Sequence[Any]) -> list[Any]:
        return _evaluate(closed, leaves, dict(zip(captured, hoisted)))

    lowered = (
        jax.jit(main, keep_unused=True)
        .trace(closed.in_avals, list(captured.values()))
        .lower(lowering_platforms=("cpu",))
    )
    text = lowered.compiler_ir("stablehlo").operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    program, _ = read_module(text, f"<jax {name}>", limits, _LOWERINGS).specialised("main")
    return Staged(program, tuple(map(to_numpy, captured.values())), closed.in_avals, closed.out_avals, traced.out_tree)


def _called(equation: Any) -> Any:
    """The body of a nested jit. What that captures can become an argument only if it is inlined."""
    return equation.params["jaxpr"] if equation.primitive is core.primitives.jit_p else None


def _constants(closed: Any) -> list[Any]:
    found, pending, seen = [], [closed], set()
    while pending:
        if id(body := pending.pop()) not in seen:
            seen.add(id(body))
            found += body.consts
            pending += filter(None, map(_called, body.eqns))
    return found


def _evaluate(closed: Any, args: Sequence[Any], replacements: dict[int, Any]) -> list[Any]:
    """Trace a jaxpr again, with other values for some of its constants and those of the jits inside it."""
    constants = (replacements.get(id(x), x) for x in closed.consts)
    values = dict(zip((*closed.jaxpr.constvars, *closed.jaxpr.invars), (*constants, *args)))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

    for equation in closed.eqns:
        primitive, body = equation.primitive, _called(equation)
        if body and any(id(x) in replacements for x in _constants(body)):
            results = _evaluate(body, read(equation.invars), replacements)
        else:
            with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
                results = primitive.bind(*read(equation.invars), **primitive.get_bind_params(equation.params))
        values.update(zip(equation.outvars, results if primitive.multiple_results else [results]))
    return read(closed.jaxpr.outvars)


def is_key(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype) and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def to_numpy(value: Any) -> np.ndarray:
    """A view of an array's memory, if it is on the CPU."""
    if not isinstance(value, jax.Array):
        return np.asarray(value)
    if is_key(value.dtype):
        value = jax.random.key_data(value)
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):  # NumPy takes no bfloat16 by DLPack, nor another device's memory
        return np.asarray(value)


def from_numpy(array: np.ndarray) -> Any:
    """A JAX array on the same memory, if that is aligned as XLA needs."""
    if array.dtype.kind == "V":
        return jax.device_put(array)
    try:  # what `from_dlpack` ends in, after checks that take several times as long
        return jaxlib._jax.dlpack_managed_tensor_to_buffer(array.__dlpack__(), _cpu(), None, None)
    except (AttributeError, TypeError):
        return jax.dlpack.from_dlpack(array)


@functools.cache
def _cpu() -> Any:
    return jax.local_devices(backend="cpu")[0]
