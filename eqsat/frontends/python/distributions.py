"""The distributions of `scipy.stats`, whose methods are pure but for those that draw random numbers."""

import functools
import importlib
import sys
from typing import Any

from eqsat.frontends.numpy import opaque, special_functions
from eqsat.frontends.python.foreign import refusal_to_use

_ELEMENTWISE = {"cdf", "isf", "logcdf", "logpdf", "logpmf", "logsf", "pdf", "pmf", "ppf", "sf"}


class _Method:
    """By name, because a distribution pickles with its random state, and a cache key must not change with that."""

    def __init__(self, distribution: str, method: str) -> None:
        self.__module__, self.__name__ = f"scipy.stats.{distribution}", method
        self.distribution = distribution

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        distribution = getattr(importlib.import_module("scipy.stats"), self.distribution)
        return getattr(distribution, self.__name__)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Method, (self.distribution, self.__name__)


class _Distribution:
    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._real, name)
        if name not in _ELEMENTWISE:
            raise refusal_to_use(member)
        if self._real.name == "norm" and name in special_functions.NORMAL:
            return special_functions.NORMAL[name]
        return functools.partial(opaque.call, _Method(self._real.name, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise refusal_to_use(self._real.freeze)


def distribution_stand_in(value: Any) -> Any:
    """None for anything but one of SciPy's own distributions."""
    stats: Any = sys.modules.get("scipy.stats")
    if stats is None or not issubclass(type(value), stats.rv_continuous | stats.rv_discrete):
        return None
    return _Distribution(value) if getattr(stats, value.name, None) is value else None
