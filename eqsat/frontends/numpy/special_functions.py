"""The few functions of SciPy that are compiled. SciPy is never imported here: its user has done that."""

import functools
import math
import sys
from typing import Any

import numpy as np

from eqsat.frontends.numpy.conversion import convert, lift, pointwise, result
from eqsat.frontends.numpy.refusals import Declined, Untraceable
from eqsat.frontends.numpy.traced import Array, Function, Traced
from eqsat.ir import build
from eqsat.ir.nodes import Node
from eqsat.ir.types import F64, kind


def _normal_cdf(x: Node) -> Node:
    scaled = pointwise("mul", build.cast(x, F64), build.splat(-math.sqrt(0.5), F64))
    return build.cast(pointwise("mul", pointwise("erfc", scaled), build.splat(0.5, F64)), x.dtype)


SPECIAL: dict[str, Function] = {
    "erf": functools.partial(pointwise, "erf"),
    "erfc": functools.partial(pointwise, "erfc"),
    "expit": functools.partial(pointwise, "logistic"),
    "ndtr": _normal_cdf,
}


def loop_of(ufunc: np.ufunc) -> Function | None:
    name = ufunc.__name__
    if name not in SPECIAL or getattr(sys.modules.get("scipy.special"), name, None) is not ufunc:
        return None

    def loop(x: Node) -> Node:
        if kind(x.dtype) != "f":
            raise Declined("complex numbers")
        return SPECIAL[name](x)

    return loop


def _of_normal(function: Function) -> Function:
    def method(x: Array, loc: Array = 0, scale: Array = 1) -> Any:
        x, loc, scale = (Traced(lift(value).node) for value in (x, loc, scale))
        if any(kind(value.dtype) == "c" for value in (x, loc, scale)):
            raise Untraceable("scipy.stats.norm is not compiled for complex numbers")
        value = function(Traced(convert((x - loc) / scale, F64)), scale)
        return result(convert(np.where(scale > 0, value, math.nan), F64))

    return method


# The methods of `scipy.stats.norm`.
NORMAL: dict[str, Function] = {
    "cdf": _of_normal(lambda z, _: Traced(_normal_cdf(z.node))),
    "sf": _of_normal(lambda z, _: Traced(_normal_cdf((-z).node))),
    "pdf": _of_normal(lambda z, scale: np.exp(-(z * z) / 2) / math.sqrt(math.tau) / scale),
}
