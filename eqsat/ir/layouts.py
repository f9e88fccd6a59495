"""Arguments that are not dense and row-major, which a program can read where they lie."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from eqsat.ir import build
from eqsat.ir.nodes import Program, substitute

Strides = tuple[int, ...] | None


def element_strides(array: np.ndarray) -> Strides:
    """None for an array that is row-major already, or that must be copied to become so."""
    if array.flags.c_contiguous or any(step % array.itemsize for step in array.strides):
        return None
    return tuple(step // array.itemsize for step in array.strides)


def with_strides(program: Program, strides: Sequence[Strides]) -> Program:
    if not any(strides):
        return program
    params = [build.param(k, *old.type, steps) for k, (old, steps) in enumerate(zip(program.params, strides))]
    new = substitute(program.roots, dict(zip(program.params, params, strict=True)))
    return dataclasses.replace(program.with_roots([new[root] for root in program.roots]), params=tuple(params))
