"""One program, optimized and ready to run."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eqsat.interpreter import interpret
from eqsat.ir.nodes import Program
from eqsat.options import Options
from eqsat.report import Report


@dataclass(frozen=True)
class Compiled:
    source: Program
    options: Options
    chosen: Program
    report: Report
    run: Callable[..., tuple[np.ndarray, ...]]  # arrays of the parameters' types and strides in, fresh arrays out


def compile_program(program: Program, options: Options) -> Compiled:
    from eqsat.pipeline import choose

    choice = choose(program, options)
    return Compiled(program, options, choice.program, choice.report, functools.partial(interpret, choice.program))
