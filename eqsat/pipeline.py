"""Saturate a program and extract the cheapest equal one."""

from dataclasses import dataclass

from eqsat.ir.nodes import Program
from eqsat.options import Options
from eqsat.report import Report


@dataclass(frozen=True)
class Choice:
    program: Program
    report: Report


def choose(program: Program, options: Options) -> Choice:
    return Choice(program, Report())
