"""The object that stands for an array or a scalar while a function is traced."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from eqsat.frontends.numpy.recording import current
from eqsat.frontends.numpy.refusals import Untraceable
from eqsat.frontends.numpy.storage import Flavour, Stored
from eqsat.ir.types import kind

Array: TypeAlias = Any  # a Traced, or whatever else NumPy would take as an array
Function: TypeAlias = Callable[..., Any]

# The other modules of this package fill these tables as they define the API.
COMPILED: dict[Any, Function] = {}
METHODS: dict[str, Function] = {}
PROPERTIES: dict[str, Function] = {}

PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}
PYTHON_NUMBERS = frozenset(PYTHON_TYPES.values())
_OPERANDS = (Stored, int, float, complex, np.generic, np.ndarray, list, tuple, range)


def is_python_number(x: Any) -> bool:
    return type(x) in PYTHON_NUMBERS or (type(x) is Traced and x.flavour is Flavour.WEAK)


def _operator(ufunc: Any, python: Function, reflected: bool = False) -> Function:
    def method(*operands: Any) -> Any:
        flavour, other = operands[0].flavour, operands[-1]
        if not isinstance(other, _OPERANDS):
            defers = (
                other.__array_ufunc__ is None
                if hasattr(other, "__array_ufunc__")
                else hasattr(other, "__array_priority__")
            )
            if defers or flavour is Flavour.WEAK or (flavour is Flavour.SCALAR and isinstance(other, str | None)):
                return NotImplemented
            raise Untraceable(f"np.{ufunc.__name__} of an array and a {type(other).__name__} is not compiled")
        repeats = flavour is Flavour.WEAK or (flavour is Flavour.SCALAR and python is operator.mul)
        if repeats and isinstance(other, list | tuple):
            value = operands[0].known("the length of a repeated sequence")
            return python(other, value) if reflected else python(value, other)
        weak = flavour is Flavour.WEAK and is_python_number(other)
        function = COMPILED[python if weak or python is operator.pow else ufunc]
        return function(*operands[::-1]) if reflected else function(*operands)

    return method


def _arithmetic(ufunc: Any, python: Function) -> tuple[Function, Function, Function]:
    def in_place(self: Traced, other: Any) -> Any:
        return COMPILED[ufunc](self, other, out=self) if self.flavour is Flavour.ARRAY else NotImplemented

    return _operator(ufunc, python), _operator(ufunc, python, reflected=True), in_place


def _escape(convert: Function, use: str, advice: str = "") -> Function:
    return lambda self, *args: convert(self.known(use, advice), *args)


def _forward(function: Function) -> Function:
    return lambda *args: COMPILED[function](*args)


class Traced(Stored):
    """An ndarray, a NumPy scalar or a Python number, as `flavour` says.

    Arrays with the same `buffer` share memory, and `buffer.argument` tells whose. `whole()` covers the buffer, and
    `placement()` finds this array in it.
    """

    __slots__ = ("selection",)  # for the subclass Masked, whose instances may turn into plain ones
    __array_priority__ = 100.0

    @property
    def python_type(self) -> type:
        """What `type` would say of the real value."""
        if self.flavour is Flavour.ARRAY:
            return np.ndarray
        return self.dtype.type if self.flavour is Flavour.SCALAR else PYTHON_TYPES[kind(self.dtype)]

    @property
    def is_static(self) -> bool:
        """Whether the value depends on no argument."""
        return current().is_static(self.node)

    def settle(self) -> Any:
        """The array, once its shape is fixed."""
        return self

    def known(self, use: str, advice: str = "") -> Any:
        """The real value, which must depend on no argument."""
        value = current().value(self.node, use, advice)
        return value if self.flavour is Flavour.ARRAY else value[()] if self.flavour is Flavour.SCALAR else value.item()

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(METHODS[name], self)
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"{name!r} is no attribute of an array or a scalar")
        if self.flavour is Flavour.ARRAY:
            raise Untraceable(f"ndarray.{name} is not compiled")
        return getattr(self.known(f"the attribute {name!r}"), name)

    real = property(_forward(np.real), lambda self, value: self.real.__setitem__(..., value))
    imag = property(_forward(np.imag), lambda self, value: self.imag.__setitem__(..., value))
    flat = property(lambda self: PROPERTIES["flat"](self), lambda self, value: self.flat.__setitem__(..., value))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        return getattr(_required(ufunc), method)(*args, **keywords)

    def __array_function__(self, function: Function, types: Any, args: Any, keywords: Any) -> Any:
        return _required(function)(*args, **keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.known("an array passed to code that is not traced"), dtype, copy=copy or None)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __hash__(self) -> int:
        if self.flavour is Flavour.ARRAY:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(self.known("a key of a dict or a set"))

    def __copy__(self) -> Any:
        return COMPILED[np.copy](self) if self.flavour is Flavour.ARRAY else self

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"<traced {self.flavour} {self._node.type}>"

    __getitem__, __setitem__ = _forward(operator.getitem), _forward(operator.setitem)
    __bool__ = _escape(bool, "a condition", "choose with np.where, or loop a fixed number of times")
    __index__ = _escape(operator.index, "a size, a slice bound or a loop count", "use a mask of a fixed shape")
    __int__ = _escape(int, "int() of a value", "use .astype(int)")
    __float__ = _escape(float, "a Python float", "keep it a NumPy scalar, and use NumPy's functions on it")
    __complex__ = _escape(complex, "a Python complex", "keep it a NumPy scalar")
    __round__ = _escape(round, "round() of a value", "use np.round")
    __floor__ = _escape(math.floor, "math.floor of a value", "use np.floor")
    __ceil__ = _escape(math.ceil, "math.ceil of a value", "use np.ceil")
    __trunc__ = _escape(math.trunc, "math.trunc of a value", "use np.trunc")
    __str__ = _escape(str, "a string", "format the result outside the function")
    __format__ = _escape(format, "a string", "format the result outside the function")

    __add__, __radd__, __iadd__ = _arithmetic(np.add, operator.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract, operator.sub)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply, operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide, operator.floordiv)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder, operator.mod)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power, operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul, operator.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or, operator.or_)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor, operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift, operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift, operator.rshift)
    __divmod__, __rdivmod__ = _arithmetic(np.divmod, divmod)[:2]
    __eq__, __ne__ = _operator(np.equal, operator.eq), _operator(np.not_equal, operator.ne)
    __lt__, __le__ = _operator(np.less, operator.lt), _operator(np.less_equal, operator.le)
    __gt__, __ge__ = _operator(np.greater, operator.gt), _operator(np.greater_equal, operator.ge)
    __neg__, __pos__ = _operator(np.negative, operator.neg), _operator(np.positive, operator.pos)
    __abs__, __invert__ = _operator(np.absolute, operator.abs), _operator(np.invert, operator.invert)


def _required(function: Any) -> Any:
    from eqsat.frontends.numpy import stand_in

    if (found := stand_in(function)) is None:
        raise Untraceable(f"{name_of(function)} is not compiled, and not known to be pure")
    return found


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    if getattr(function, "__objclass__", None) is np.ndarray:
        return f"ndarray.{function.__name__}"
    module = getattr(function, "__module__", None) or "scipy.special"  # its ufuncs name no module
    public = ".".join(part for part in module.split(".") if not part.startswith("_"))
    return f"{public.replace('numpy', 'np')}.{function.__name__}".lstrip(".")
