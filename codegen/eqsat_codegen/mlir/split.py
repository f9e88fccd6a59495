"""One generic as several, each of which a back end can write as it stands."""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

from eqsat.ir import build, maps
from eqsat.ir.elements import Apply, Body, BodyBuilder, Cat, Load, Lookup, Position, Reduce, dependencies
from eqsat.ir.index import variable
from eqsat.ir.nodes import Node
from eqsat.ir.types import Shape, TensorType
from eqsat.ir.unfuse import spelled_view


class _Piece(NamedTuple):
    """A step as a tensor of its own."""

    step: int
    domain: Shape  # None for each axis that the tensor lacks


_Plan = tuple[Callable[[list[Node]], Node], list[Any]]  # how to build a piece, and from which nodes and pieces


def is_whole(body: Body) -> bool:
    """Whether `split_generic` with `narrow` off has nothing to do."""
    return type(body[-1]) is not Cat and not any(type(step) in (Reduce, Cat) for step in body[:-1])


def split_generic(node: Node, narrow: bool = False) -> Node:
    """An equal node whose generics hold no Cat, and a Reduce only as their last step.

    What is cut out spans only the axes that it depends on. With `narrow`, all work that depends on fewer axes than
    its user is cut out too, because tensor ops would repeat it along the others.
    """
    return _Splitter(node, narrow).result()


class _Splitter:
    def __init__(self, node: Node, narrow: bool) -> None:
        self.node, self.body, self.narrow = node, node.attr, narrow
        self.axes = dependencies(self.body)

    def result(self) -> Node:
        last, shape = len(self.body) - 1, self.node.shape
        root = self._narrowed(last, shape) if self.narrow else _Piece(last, shape)
        plans: dict[_Piece, _Plan] = {}
        pending = [root]
        while pending:
            if (piece := pending.pop()) not in plans:
                plans[piece] = self._concat(piece) if type(self.body[piece.step]) is Cat else self._generic(piece)
                pending += [operand for operand in plans[piece][1] if type(operand) is _Piece]
        built: dict[Any, Node] = {}
        for piece in sorted(plans, key=lambda piece: piece.step):
            make, operands = plans[piece]
            built[piece] = make([built[operand] if type(operand) is _Piece else operand for operand in operands])
        return spelled_view(built[root], maps.broadcasting(built[root].shape, shape, _kept(root.domain)))

    def _narrowed(self, step: int, domain: Shape) -> _Piece:
        return _Piece(step, tuple(extent if axis in self.axes[step] else None for axis, extent in enumerate(domain)))

    def _concat(self, piece: _Piece) -> _Plan:
        axis = self.body[piece.step].axis
        parts, pending = [], [piece]
        while pending:
            number, domain = pending.pop()
            step = self.body[number]
            if type(step) is Cat and step.axis == axis:
                sizes = (step.split, domain[axis] - step.split)
                pending += [_Piece(step.args[k], (*domain[:axis], sizes[k], *domain[axis + 1 :])) for k in (1, 0)]
            else:
                parts.append(_Piece(number, domain))
        return lambda nodes: build.concat(nodes, _kept(piece.domain).index(axis)), parts

    def _generic(self, piece: _Piece) -> _Plan:
        root = self.body[piece.step]
        domain = piece.domain + (root.extents if type(root) is Reduce else ())
        renamed = {axis: variable(k, domain[axis]) for k, axis in enumerate(_kept(domain))}
        shape = tuple(extent for extent in piece.domain if extent is not None)
        builder, operands, numbers = BodyBuilder(), dict[Any, int](), dict[int, int]()
        for number, is_cut in self._steps(piece.step):
            step = self.body[number]
            if is_cut:
                indices = tuple(renamed[axis] for axis in sorted(self.axes[number]))
                step = Load(step.dtype, operands.setdefault(self._narrowed(number, domain), len(operands)), indices)
            elif type(step) in (Load, Lookup):
                step = step._replace(operand=operands.setdefault(self.node.args[step.operand], len(operands)))
            if type(step) is Load and not is_cut:
                step = step._replace(indices=tuple(index.substitute(renamed) for index in step.indices))
            elif type(step) is Position:
                step = step._replace(at=step.at.substitute(renamed))
            elif type(step) is Reduce:
                step = step._replace(first_axis=len(shape))
            numbers[number] = builder.add(step._replace(args=tuple(numbers[arg] for arg in step.args)))
        body = builder.finish(numbers[piece.step])
        return lambda nodes: Node("generic", nodes, body, TensorType(root.dtype, shape)), list(operands)

    def _steps(self, root: int) -> list[tuple[int, bool]]:
        """The steps that one piece needs, in order, each with whether it is a piece of its own."""
        found, pending, cut = [], [-root], {root: False}
        while pending:
            number = -heapq.heappop(pending)  # a step comes up only after all its users
            found.append((number, cut[number]))
            for arg in () if cut[number] else self.body[number].args:
                if arg not in cut:
                    heapq.heappush(pending, -arg)
                narrower = self.narrow and self.axes[arg] < self.axes[number]
                step_type = type(self.body[arg])
                cut[arg] = cut.get(arg) or step_type in (Reduce, Cat) or (narrower and step_type in (Apply, Lookup))
        return found[::-1]


def _kept(domain: Shape) -> list[int]:
    return [axis for axis, extent in enumerate(domain) if extent is not None]
