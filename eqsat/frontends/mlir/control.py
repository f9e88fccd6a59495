"""Calls, loops and branches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eqsat.errors import ProgramError, UnsupportedError
from eqsat.frontends.mlir.attributes import integers, number
from eqsat.frontends.mlir.reader import Lowering, Reader, parameters, require_static
from eqsat.frontends.mlir.syntax import Op, unescaped
from eqsat.frontends.mlir.terms import as_unsigned, unchanged
from eqsat.frontends.terms import apply
from eqsat.ir import build
from eqsat.ir.nodes import Node, Program
from eqsat.ir.types import I32


def _call(reader: Reader, op: Op, *operands: Any) -> list[Any]:
    name = unescaped((op.get("callee") or op.get("decomposition"))[1:].removeprefix('"').removesuffix('"'))
    function = reader.reading.functions.get(name)
    if function is None:
        raise UnsupportedError(f"@{name} has no body that eqsat can read")
    if any(outer in (function, op) for outer in reader.path):
        raise UnsupportedError(f"@{name} is recursive")
    return reader.inner(op, reader.frame, {}).read(function.blocks[0], operands)


def _pure_regions(reader: Reader, op: Op, arguments: Sequence[Node]) -> tuple[list[Program], list[Node]]:
    """Each region as a program, and the values that they capture."""
    captured = list(reader.captured(op).values())
    if any(type(x) is not Node for x in arguments):
        raise UnsupportedError("carries a tuple")
    require_static(*arguments, *captured)
    regions = [reader.region(op, block, [x.type for x in arguments]) for block in op.blocks]
    if any(region.effects for region in regions):
        raise UnsupportedError("a region holds an op that eqsat cannot run")
    return regions, captured


def _while(reader: Reader, op: Op, *operands: Node) -> Sequence[Node]:
    (condition, body), captured = _pure_regions(reader, op, operands)
    if [x.type for x in body.results] != [x.type for x in operands]:
        raise UnsupportedError("a shape changes from one iteration to the next")
    return build.results(build.loop(condition, body, [*operands, *captured]))


def _select(reader: Reader, op: Op, selector: Node) -> Sequence[Node]:
    branches, captured = _pure_regions(reader, op, [])
    if len({tuple(x.type for x in branch.results) for branch in branches}) > 1:
        raise UnsupportedError("the branches give different shapes")
    return build.results(build.case(selector, branches, captured))


def _if(reader: Reader, op: Op, condition: Node) -> Sequence[Node]:
    return _select(reader, op, build.cast(apply("not", condition), I32))


def _only_to_run(lowering: Lowering) -> Lowering:
    """For an op that keeps its form in `eqsat opt`, where rules apply around it and inside it."""

    def lower(reader: Reader, op: Op, *operands: Node) -> Any:
        if not reader.reading.to_run:
            raise UnsupportedError("is kept as it is")
        return lowering(reader, op, *operands)

    return lower


def _scf_if(reader: Reader, op: Op, condition: Node) -> Sequence[Node]:
    if reader.loop_indices is None:
        return _only_to_run(_if)(reader, op, condition)
    # Every scalar op is total, so in the body of a linalg op both branches can be computed.
    branches = [reader.inner(op, reader.frame, reader.values, reader.loop_indices).read(b, []) for b in op.blocks]
    return [apply("select", condition, *pair) for pair in zip(*branches)]


def _index_switch(reader: Reader, op: Op, value: Node) -> Sequence[Node]:
    selector = build.splat(0, I32)  # the default is the first region
    for position, case in enumerate(integers(op.get("cases")), start=1):
        selector = apply("select", apply("eq", value, case), position, selector)
    return _select(reader, op, selector)


def _for(reader: Reader, op: Op, start: Node, stop: Node, step: Node, *initial: Node) -> Sequence[Node]:
    (inner,), captured = _pure_regions(reader, op, [start, *initial])
    if [x.type for x in inner.results] != [x.type for x in initial]:
        raise UnsupportedError("a shape changes from one iteration to the next")
    bounds = [x for x in (stop, step) if x.op != "splat"]
    operands = [start, *initial, *captured, *bounds]
    params = parameters([x.type for x in operands], op.origin)
    inside = dict(zip(bounds, params[len(inner.params) :]))
    counter, last, stride = params[0], inside.get(stop, stop), inside.get(step, step)
    goes_on = apply("lt", *(as_unsigned(x) if op.get("unsignedCmp") else x for x in (counter, last)))
    condition = Program(tuple(params), (goes_on,))
    body = Program(tuple(params), (apply("add", counter, stride), *inner.inlined(params[: len(inner.params)])))
    return build.results(build.loop(condition, body, operands))[1:]


def _scf_while(reader: Reader, op: Op, *initial: Node) -> Sequence[Node]:
    """The first region runs once before the loop and then at the end of each iteration."""
    captured = list(reader.captured(op).values())
    before = reader.region(op, op.blocks[0], [x.type for x in initial])
    after = reader.region(op, op.blocks[1], [x.type for x in before.results[1:]])
    if [x.type for x in after.results] != [x.type for x in initial]:
        raise UnsupportedError("a shape changes from one iteration to the next")
    operands = [*before.inlined([*initial, *captured]), *captured]
    params = parameters([x.type for x in operands], op.origin)
    following = before.inlined([*after.inlined(params[1:]), *params[len(before.results) :]])
    condition = Program(tuple(params), (params[0],))
    return build.results(build.loop(condition, replace(condition, results=following), operands))[1:]


def _assert(reader: Reader, op: Op, condition: Node) -> Sequence[Node]:
    if not reader.value_of(condition):
        raise ProgramError(op.get("msg"))
    return []


LOWERINGS: dict[str, Lowering] = {
    "cf.assert": _only_to_run(_assert),
    "func.call": _call,
    "scf.for": _only_to_run(_for),
    "scf.if": _scf_if,
    "scf.index_switch": _only_to_run(_index_switch),
    "scf.while": _only_to_run(_scf_while),
    "stablehlo.case": _select,
    "stablehlo.composite": _call,
    "stablehlo.get_tuple_element": lambda reader, op, values: [values[number(op.get("index"))]],
    "stablehlo.if": _if,
    "stablehlo.optimization_barrier": _only_to_run(unchanged),
    "stablehlo.tuple": lambda reader, op, *values: [values],
    "stablehlo.while": _while,
    "util.call": _call,
}
