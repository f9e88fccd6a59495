"""Pure functions that are not compiled. Each is called as it is, between compiled regions."""

import functools
import hashlib
import pickle
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.frontends.numpy.checks import AssumptionError
from eqsat.frontends.numpy.conversion import adopt, known, leaves, lift, map_leaves, native
from eqsat.frontends.numpy.recording import DATA, current
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.numpy.storage import Flavour
from eqsat.frontends.numpy.traced import Function, Traced, name_of
from eqsat.ir import build
from eqsat.ir.nodes import Callee
from eqsat.ir.types import TensorType, kind

# Their results are fresh, and have types that follow from the types of their float and array arguments.
CALLED = {
    "numpy": """argpartition argsort convolve correlate corrcoef cov digitize gradient histogram histogram2d
        histogram_bin_edges i0 interp isin lexsort median nanmedian nanpercentile nanquantile packbits pad
        partition percentile polyfit quantile ravel_multi_index searchsorted sort sort_complex unpackbits unwrap""",
    "numpy.linalg": """cholesky cond det eigh eigvalsh inv lstsq matrix_norm matrix_rank norm pinv qr slogdet solve
        svd svdvals""",
    "numpy.fft": "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn",
    "scipy.fft": "dct dctn dst dstn fft fft2 fftn idct idctn idst idstn ifft ifft2 ifftn irfft irfft2 rfft rfft2",
    "scipy.linalg": "cholesky det expm inv solve solve_triangular",
    "scipy.ndimage": """convolve convolve1d correlate correlate1d gaussian_filter gaussian_filter1d laplace
        maximum_filter median_filter minimum_filter sobel uniform_filter""",
    "scipy.signal": "convolve2d correlate2d fftconvolve",
    "scipy.spatial.distance": "cdist pdist",
    "scipy.special": "log_softmax logsumexp softmax",
}
# Their results are fresh, but of a shape or dtype that depends on the data. They run while tracing, or not at all.
STATIC_ONLY = {
    "numpy": """argwhere bartlett blackman diag_indices geomspace hamming hanning intersect1d
        kaiser mask_indices polyadd polyder polyint polymul roots setdiff1d tril_indices triu_indices union1d unique""",
    "numpy.linalg": "eig eigvals",
    "numpy.fft": "fftfreq rfftfreq",
    "numpy.polynomial.legendre": "leggauss",
}
_WRITING_KEYWORDS = ("out", "overwrite")


def _is_listed(function: Any, table: dict[str, str]) -> bool:
    name = getattr(function, "__name__", None)
    homes = _homes(table is CALLED).get(name, ()) if isinstance(name, str) else ()
    return any(getattr(sys.modules.get(module), str(name), None) is function for module in homes)


@functools.cache
def _homes(called: bool) -> dict[str, list[str]]:
    homes: dict[str, list[str]] = {}
    for module, names in (CALLED if called else STATIC_ONLY).items():
        for name in names.split():
            homes.setdefault(name, []).append(module)
    return homes


def is_pure_ufunc(function: Any) -> bool:
    """`np.frompyfunc` and numba make ufuncs of any code, so only NumPy's and SciPy's own count."""
    homes = (np, sys.modules.get("scipy.special"), sys.modules.get("scipy.special._ufuncs"))
    return isinstance(function, np.ufunc) and any(getattr(home, function.__name__, None) is function for home in homes)


def is_pure(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return is_pure_ufunc(owner) and function.__name__ != "at"
    return is_pure_ufunc(function) or _is_listed(function, CALLED) or _is_listed(function, STATIC_ONLY)


@dataclass(frozen=True)
class Operand:
    number: int
    flavour: str


_LITERALS = (Operand, type(None), bool, int, float, str)


@dataclass(frozen=True)
class Application:
    """A function with its arguments, among which each Operand stands for an array that the program supplies."""

    function: Function
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    types: tuple[TensorType, ...] = ()

    @functools.cached_property
    def _rest(self) -> tuple[Any, ...] | None:
        """In the usual call, the operands come first and are arrays. These are the arguments after them."""
        operands = [x for x in leaves((self.args, *self.keywords.values())) if type(x) is Operand]
        is_usual = all(type(x) is Operand and x.flavour == Flavour.ARRAY for x in self.args[: len(operands)])
        return self.args[len(operands) :] if is_usual and len(operands) <= len(self.args) else None

    def apply(self, arrays: Any) -> Any:
        def fill(x: Any) -> Any:
            if type(x) is not Operand:
                return type(x)(map(fill, x)) if type(x) in (list, tuple) else x
            array = np.asarray(arrays[x.number]).view()
            array.flags.writeable = False
            return array if x.flavour == Flavour.ARRAY else array[()] if x.flavour == Flavour.SCALAR else array.item()

        return self.function(*fill(self.args), **{name: fill(value) for name, value in self.keywords.items()})

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        found = self.apply(arrays) if self._rest is None else self.function(*arrays, *self._rest, **self.keywords)
        if type(found) is np.ndarray and self.types == ((found.dtype, found.shape),):
            return [found]
        values = [np.asarray(value, order="C") for value in leaves(found) if value is not None]
        if [(value.dtype, value.shape) for value in values] != list(self.types):
            raise AssumptionError(f"the type that {name_of(self.function)} returns depends on the data")
        return values

    def python_source(self) -> list[str]:
        """The parameters and the statement of an equal function, if this is NumPy's and has plain arguments."""
        given, name = list(leaves((self.args, *self.keywords.values()))), name_of(self.function)
        operands = [x for x in given if type(x) is Operand]
        is_plain = all(type(x) in _LITERALS and (type(x) is not float or np.isfinite(x)) for x in given)
        is_plain &= all(map(str.isidentifier, self.keywords))
        if not (is_plain and name.startswith("np.") and _is_listed(self.function, CALLED)):
            return []
        forms = {Flavour.ARRAY: "", Flavour.SCALAR: "[()]", Flavour.WEAK: ".item()"}
        text = _spelled(self, lambda x: f"x{x.number}{forms[Flavour(x.flavour)]}")
        listed = f"[np.asarray({text})]" if len(self.types) == 1 else f"[np.asarray(x) for x in {text}]"
        return [", ".join(f"x{x.number}" for x in operands), f"return {listed}"]


def call(function: Function, *args: Any, **keywords: Any) -> Any:
    name, given = name_of(function), list(leaves((args, *keywords.values())))
    for keyword, value in keywords.items():
        if keyword.startswith(_WRITING_KEYWORDS) and value is not None and value is not False:
            raise Untraceable(f"{name} is not compiled with the keyword {keyword!r}", "assign its result instead")
    if any(callable(x) and not isinstance(x, type) for x in given):
        raise Untraceable(f"{name} is not compiled with a function as an argument")
    if _is_listed(function, STATIC_ONLY) or all(x.is_static for x in given if isinstance(x, Traced)):
        use = f"the shape or dtype that {name} returns"
        value = function(*known(args, use), **{keyword: known(value, use) for keyword, value in keywords.items()})
        return adopt(map_leaves(lambda x: x.copy("K") if isinstance(x, np.ndarray) else x, value))
    if name.startswith("np.histogram") and any(isinstance(x, str) for x in given):
        raise Untraceable(f"the shape that {name} returns depends on the data", "give the number of bins")
    return _record(function, args, keywords)


def _may_be_size(x: Traced) -> bool:
    """Whether a scalar is an integer that the caller can specialise on."""
    return kind(x.dtype) in "biu" and current().inputs(x.node) != DATA


def _record(function: Function, args: Any, keywords: dict[str, Any]) -> Any:
    operands: list[Traced] = []
    is_ufunc = isinstance(function, np.ufunc)

    def placeholder(x: Any) -> Any:
        if not isinstance(x, Traced | np.ndarray):
            return getattr(x, "__wrapped__", x) if isinstance(x, type) else x
        x = lift(x)
        if not x.ndim and not is_ufunc and x.flavour is not Flavour.ARRAY and (x.is_static or _may_be_size(x)):
            return x.known(f"an argument of {name_of(function)}")
        operands.append(x)
        return Operand(len(operands) - 1, str(x.flavour))

    application = Application(
        function, map_leaves(placeholder, args), {name: map_leaves(placeholder, x) for name, x in keywords.items()}
    )
    name, nodes = _describe(application), [x.node for x in operands]
    key = (name, *(node.type for node in nodes))
    probes = current().probes
    if key not in probes:
        probes[key] = _probe(application, operands)
    types = tuple(found.type for found in leaves(probes[key]) if found is not None)
    callee = Callee(name, Application(function, application.args, application.keywords, types))
    values = iter(build.results(build.call(callee, nodes, types)))

    def traced(found: Any) -> Any:
        if found is None:
            return None
        value = Traced(next(values), found.flavour)
        value.buffer.known_layout = value.ndim < 2
        return value

    return map_leaves(traced, probes[key])


@dataclass(frozen=True)
class _Result:
    type: TensorType
    flavour: Flavour


def _probe(application: Application, operands: list[Traced]) -> Any:
    """The structure and types of the results, from a run on values that every function listed here accepts."""
    function = application.function
    elementwise = isinstance(function, np.ufunc) and function.signature is None
    examples = [np.ones((1,) * x.ndim, x.dtype) if elementwise else _example(x) for x in operands]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            value = application.apply(examples)
        except Exception as error:
            raise Untraceable(f"{name_of(function)} refuses arguments of these types: {error}") from None

    def described(x: Any) -> Any:
        if x is None:
            return None
        flavour = Flavour.ARRAY if isinstance(x, np.ndarray) else Flavour.SCALAR if isinstance(x, np.generic) else None
        shape = np.broadcast_shapes(np.shape(x), *(operand.shape for operand in operands if elementwise))
        return _Result(TensorType(native(np.asarray(x).dtype), shape), flavour or Flavour.WEAK)

    return map_leaves(described, value)


def _example(x: Traced) -> np.ndarray:
    """A matrix is positive definite, a vector of floats rises within (0, 1], and an integer is a valid index."""
    if x.is_static:
        return current().value(x.node, "an example")
    if x.ndim >= 2:
        return np.broadcast_to(np.eye(*x.shape[-2:], dtype=x.dtype), x.shape)
    if kind(x.dtype) in "biu":
        return np.zeros(x.shape, x.dtype)
    return (np.arange(1, x.size + 1) / max(x.size, 1)).astype(x.dtype).reshape(x.shape)


def _describe(application: Application) -> str:
    """A name that tells one application from every other, since caches key on it."""
    return _spelled(application, lambda x: f"%{x.number}" + ("" if x.flavour == Flavour.ARRAY else f":{x.flavour}"))


def _spelled(application: Application, spell_operand: Callable[[Operand], str]) -> str:
    def spell(x: Any) -> str:
        if type(x) is Operand:
            return spell_operand(x)
        if type(x) in (list, tuple):
            inner = ", ".join(map(spell, x))
            return f"[{inner}]" if type(x) is list else f"({inner}{',' * bool(x)})"
        if x is None or isinstance(x, int | float | complex | str | np.generic | np.dtype | type | range):
            return repr(x)
        return hashlib.blake2b(pickle.dumps(x), digest_size=12).hexdigest()

    words = [*map(spell, application.args), *(f"{name}={spell(x)}" for name, x in application.keywords.items())]
    return f"{name_of(application.function)}({', '.join(words)})"
