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
    from eqsat.experiments.plots import plot_growth as plot_growth
    from eqsat.experiments.plots import plot_predictions as plot_predictions
    from eqsat.experiments.plots import plot_speedups as plot_speedups
    from eqsat.experiments.ranks import rank_correlation as rank_correlation
    from eqsat.experiments.results import read_results as read_results
    from eqsat.experiments.space import saturate as saturate
    from eqsat.experiments.sweeps import sweep as sweep
    from eqsat.limits import Limits as Limits
    from eqsat_extract.cost_models import CostModel as CostModel
    from eqsat_rules.authoring.pattern_rule import rule as rule
    from eqsat_rules.authoring.pattern_rule import same_dtype as same_dtype
    from eqsat_rules.authoring.pattern_rule import same_shape as same_shape
    from eqsat_rules.authoring.variables import Axes as Axes
    from eqsat_rules.authoring.variables import Axis as Axis
    from eqsat_rules.authoring.variables import Const as Const
    from eqsat_rules.authoring.variables import Permutation as Permutation
    from eqsat_rules.authoring.variables import Shape as Shape
    from eqsat_rules.authoring.verifier import verify as verify

# Exports load on first use: the other three packages import this one, and a cache hit must not pay for egglog.
_HOMES = {
    "CostModel": "eqsat_extract.cost_models",
    "EqsatError": "eqsat.errors",
    "FallbackWarning": "eqsat.errors",
    "LimitError": "eqsat.errors",
    "Limits": "eqsat.limits",
    "ProgramError": "eqsat.errors",
    "UnsoundRuleError": "eqsat.errors",
    "UnsupportedError": "eqsat.errors",
    "optimize": "eqsat.api",
    "plot_growth": "eqsat.experiments.plots",
    "plot_predictions": "eqsat.experiments.plots",
    "plot_speedups": "eqsat.experiments.plots",
    "rank_correlation": "eqsat.experiments.ranks",
    "read_results": "eqsat.experiments.results",
    "saturate": "eqsat.experiments.space",
    "sweep": "eqsat.experiments.sweeps",
    "rule": "eqsat_rules.authoring.pattern_rule",
    "same_dtype": "eqsat_rules.authoring.pattern_rule",
    "same_shape": "eqsat_rules.authoring.pattern_rule",
    "verify": "eqsat_rules.authoring.verifier",
    "Axes": "eqsat_rules.authoring.variables",
    "Axis": "eqsat_rules.authoring.variables",
    "Const": "eqsat_rules.authoring.variables",
    "Permutation": "eqsat_rules.authoring.variables",
    "Shape": "eqsat_rules.authoring.variables",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eqsat' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
