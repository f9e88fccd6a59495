"""Runs a nest's reductions in one loop, so that what they all read is loaded once."""

from eqsat.ir.elements import BodyBuilder, Load, dependencies
from eqsat.ir.scalar_ops import ARG_REDUCTIONS
from eqsat_codegen.machine import Machine
from eqsat_codegen.schedule.pieces import Over, Piece
from eqsat_codegen.schedule.tiling import choose_tiling

_MOST_REDUCTIONS = 6


def in_one_pass_if_quicker(nest: Piece, machine: Machine, fixed: int | None = None) -> Piece:
    shared = in_one_pass(nest)
    return min(shared, nest, key=lambda each: choose_tiling(each, machine, fixed).slots) if shared else nest


def in_one_pass(nest: Piece) -> Piece | None:
    """The nest with all its reductions over the same loops, if they are alike and none needs another's result."""
    body, own = nest.body, {var.axis for var in nest.loops}
    reductions = [k for k, step in enumerate(body) if type(step) is Over]
    if not 1 < len(reductions) <= _MOST_REDUCTIONS:
        return None
    needed, varies = {body[k].args[0] for k in reductions}, dependencies(body)
    for number in reversed(range(len(body))):
        needed.update(body[number].args if number in needed else ())
    first = body[reductions[0]].loops
    for k in reductions:
        axes = own | dict(body[k].loops).keys()
        streams = any(type(step) is Load and axes <= varies[n] for n, step in enumerate(body))  # unlike a matmul
        alike = [var.extent for var in body[k].loops] == [var.extent for var in first] and own <= varies[k]
        if k in needed or body[k].op in ARG_REDUCTIONS or not (first and streams and alike):
            return None
    nest = nest.renumbered({var.axis: same.axis for k in reductions for var, same in zip(body[k].loops, first)})
    builder, new = BodyBuilder(), dict[int, int]()
    for old in sorted(range(len(body)), key=lambda k: k not in needed):  # all that they need comes before any of them
        new[old] = builder.add(nest.body[old]._replace(args=tuple(new[arg] for arg in body[old].args)))
    if new[len(body) - 1] != len(builder.steps) - 1:
        return None
    return nest._replace(body=tuple(builder.steps), others=tuple(x._replace(step=new[x.step]) for x in nest.others))
