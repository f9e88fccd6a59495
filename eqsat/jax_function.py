"""An optimized JAX function. JAX traces it, and eqsat compiles and runs it."""

import functools
import time
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from eqsat.compiled import Compiled, compile_program
from eqsat.frontends.jax import Staged, from_numpy, is_key, stage, to_numpy
from eqsat.ir.layouts import Strides, element_strides, with_strides
from eqsat.optimized import Optimized
from eqsat.options import Options


class JaxFunction(Optimized):
    """The results are JAX arrays, unless all the arrays among the arguments are NumPy's."""

    __wrapped__: Any

    def __init__(self, function: Any, options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        super().__init__(options)
        settings = getattr(function, "_jit_info", None)  # JAX has no public way to ask which arguments are static
        self._static = (*getattr(settings, "static_argnums", ()), *getattr(settings, "static_argnames", ()))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, key = self._flattened(args, kwargs)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return self.__wrapped__(*args, **kwargs)
        staged, compiled = self._find(key, args, kwargs)
        arrays = [_as_argument(*given) for given in zip(leaves, staged.argument_types, staged.program.params)]
        outputs = compiled.run(*arrays, *staged.captured)
        stays = any(isinstance(x, np.ndarray) for x in leaves) and not any(isinstance(x, jax.Array) for x in leaves)
        return staged.result_tree.unflatten([_as_result(*pair, stays) for pair in zip(outputs, staged.result_types)])

    def specialise(self, /, *args: Any, **kwargs: Any) -> None:
        _, compiled = self._find(self._flattened(args, kwargs)[1], args, kwargs)
        _ = compiled.run  # native code is made on first use

    def _flattened(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], Hashable]:
        """The leaves of the arguments that are not static, and what a compilation for them depends on."""
        static: list[Any] = []
        if self._static:
            places = {
                place % len(args) if isinstance(place, int) and -len(args) <= place < 0 else place
                for place in self._static
            }
            static = [(place, type(x), x) for place, x in (*enumerate(args), *kwargs.items()) if place in places]
            args = tuple(x for place, x in enumerate(args) if place not in places)
            kwargs = {name: x for name, x in kwargs.items() if name not in places}
        leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
        return leaves, (tree, *map(_kind, leaves), *static, *_jax_settings())

    def _find(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Staged, Compiled]:
        found = self.specialisations.get(key)
        if found is None:
            started = time.perf_counter()
            staged = stage(self.__wrapped__, args, kwargs, self.options.limits)
            strides = [*map(_strides, self._flattened(args, kwargs)[0]), *[None] * len(staged.captured)]
            program = with_strides(staged.program, strides)
            seconds = time.perf_counter() - started
            found = self.specialisations.put(key, (staged, compile_program(program, self.options)))
            found[1].report.seconds["trace"] = seconds
        self.latest = found[1]
        return found

    def __repr__(self) -> str:
        return f"<optimized {self.__wrapped__!r}>"


def _jax_settings() -> tuple[Any, ...]:
    """Those that change what a function means."""
    config = jax.config
    return config.jax_enable_x64, config.jax_default_prng_impl, config.jax_threefry_partitionable


def _strides(leaf: Any) -> Strides:
    return element_strides(leaf) if type(leaf) is np.ndarray else None


def _kind(leaf: Any) -> object:
    if hasattr(leaf, "dtype"):
        return leaf.dtype, leaf.shape, getattr(leaf, "weak_type", False), _strides(leaf)
    return type(leaf)


def _as_argument(leaf: Any, abstract: Any, param: Any) -> np.ndarray:
    if abstract.dtype == jax.dtypes.float0:
        return np.zeros(param.shape, param.dtype)
    return np.asarray(to_numpy(leaf) if isinstance(leaf, jax.Array) else leaf, param.dtype)


def _as_result(array: np.ndarray, abstract: Any, stays_numpy: bool) -> Any:
    if is_key(abstract.dtype):
        return jax.random.wrap_key_data(from_numpy(array), dtype=abstract.dtype)
    if abstract.dtype == jax.dtypes.float0:
        return np.zeros(array.shape, jax.dtypes.float0)
    return array if stays_numpy else from_numpy(array)
