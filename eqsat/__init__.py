"""An equality-saturation optimizer for tensor programs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eqsat.api import optimize as optimize
    from eqsat.errors import EqsatError as EqsatError
    from eqsat.errors import FallbackWarning as FallbackWarning
    from eqsat.errors import LimitError as LimitError
    from eqsat.errors import ProgramError as ProgramError
    from eqsat.errors import UnsoundRuleError as UnsoundRuleError
    from eqsat.errors import UnsupportedError as UnsupportedError
    from eqsat.limits import Limits as Limits

# Exports load on first use: the other three packages import this one, and a cache hit must not pay for egglog.
_HOMES = {
    "EqsatError": "eqsat.errors",
    "FallbackWarning": "eqsat.errors",
    "LimitError": "eqsat.errors",
    "Limits": "eqsat.limits",
    "ProgramError": "eqsat.errors",
    "UnsoundRuleError": "eqsat.errors",
    "UnsupportedError": "eqsat.errors",
    "optimize": "eqsat.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eqsat' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
