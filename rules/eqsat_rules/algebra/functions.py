"""Identities of the real functions. All need `fast_math`, so a default compile never traces these patterns."""

from typing import Any

import numpy as np

from eqsat_rules.authoring.pattern_rule import rule, same_dtype

_of_reals = rule(fast_math=True, when=same_dtype)


@_of_reals
def log_of_exp(x: Any) -> Any:
    return np.log(np.exp(x)), x


@_of_reals
def exp_of_log(x: Any) -> Any:
    return np.exp(np.log(x)), x


@_of_reals
def product_of_exps(a: Any, b: Any) -> Any:
    return np.exp(a) * np.exp(b), np.exp(a + b)


@_of_reals
def quotient_of_exps(a: Any, b: Any) -> Any:
    return np.exp(a) / np.exp(b), np.exp(a - b)


@_of_reals
def log_of_normalized_exp(x: Any, total: Any) -> Any:
    return np.log(np.exp(x) / total), x - np.log(total)


@_of_reals
def square_of_root(x: Any) -> Any:
    return np.sqrt(x) * np.sqrt(x), x


@_of_reals
def root_of_square(x: Any) -> Any:
    return np.sqrt(x * x), np.abs(x)


RULES = (
    *(log_of_exp, exp_of_log, product_of_exps, quotient_of_exps),
    *(log_of_normalized_exp, square_of_root, root_of_square),
)
