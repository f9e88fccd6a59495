"""The choices that steer one compilation."""

from dataclasses import dataclass, field
from typing import Any

from eqsat.limits import Limits


@dataclass(frozen=True)
class Options:
    rules: tuple[Any, ...] = ("default",)  # names of sets or of rules, and rule objects
    cost: Any = "roofline"
    extractor: Any = "search"
    fast_math: bool = False
    limits: Limits = field(default_factory=Limits)
    chooser: Any = None  # stands in for `pipeline.choose`, and its choices are never cached
