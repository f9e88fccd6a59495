"""The scalar region of a linalg op, as the body of a generic."""

from collections.abc import Sequence

from eqsat.errors import UnsupportedError
from eqsat.frontends.mlir.reader import Reader, parameters
from eqsat.frontends.mlir.syntax import Op
from eqsat.ir import build, maps
from eqsat.ir.elements import Apply, BodyBuilder, Load, Lookup, Position, Reduce, Scalar
from eqsat.ir.index import Index
from eqsat.ir.nodes import Node, topological
from eqsat.ir.types import I64, Shape, TensorType


class Body:
    """A region is read over rank-0 placeholders. What depends on none of them is computed once, outside the loops."""

    def __init__(self, reader: Reader, op: Op, extents: Shape) -> None:
        self._reader, self._op, self.extents = reader, op, extents
        self.indices = parameters([TensorType(I64, ())] * len(extents), op.origin)
        self._positions = dict(zip(self.indices, maps.identity(extents).indices))
        self._loads: dict[Node, tuple[Node, tuple[Index, ...]]] = {}
        self._outside: set[Node] = set()
        self._varying = set(self.indices)

    def element(self, tensor: Node, indices: tuple[Index, ...]) -> Node:
        """A placeholder for the element of a tensor that the loops reach."""
        (placeholder,) = parameters([TensorType(tensor.dtype, ())], self._op.origin)
        self._loads[placeholder] = tensor, indices
        self._varying.add(placeholder)
        return placeholder

    def read(self, arguments: Sequence[Node]) -> list[Node]:
        op, outer = self._op, self._reader
        captured = {name: outer.values[name] for name in op.captures}
        self._outside.update(captured.values())
        results = outer.inner(op, outer.frame, captured, self.indices).read(op.blocks[0], arguments)
        for node in topological(results, self._outside.__contains__):
            if any(arg in self._varying for arg in node.args):
                if node.op != "pointwise" and not (node.op == "take" and node.args[0] not in self._varying):
                    raise UnsupportedError("its body is not made of scalar ops")
                self._varying.add(node)
        return results

    def varies(self, node: Node) -> bool:
        return node in self._varying

    def cone(self, roots: Sequence[Node]) -> list[Node]:
        """The nodes that the roots need at each point of the loops."""
        return topological(roots, lambda node: node not in self._varying)

    def generic(self, root: Node, order: Sequence[int] | None = None, reduction: tuple[str, int] | None = None) -> Node:
        """A value at each point of the loops, taken in some order. A reduction is (op, how many axes it keeps)."""
        order = range(len(self.extents)) if order is None else order
        domain = maps.identity(tuple(self.extents[axis] for axis in order))
        renamed = dict(zip(order, domain.indices))
        builder = BodyBuilder()
        numbers: dict[Node, int] = {}
        operands: dict[Node, int] = {}

        def operand(tensor: Node) -> int:
            return operands.setdefault(tensor, len(operands))

        def step_of(node: Node) -> int:
            if node in numbers:
                return numbers[node]
            return builder.add(
                Scalar(node.dtype, node.attr) if node.op == "splat" else Load(node.dtype, operand(node), ())
            )

        for node in self.cone([root]):
            if node in self._loads:
                tensor, indices = self._loads[node]
                step: object = Load(node.dtype, operand(tensor), tuple(index.substitute(renamed) for index in indices))
            elif node in self._positions:
                step = Position(I64, self._positions[node].substitute(renamed))
            elif node.op == "take":
                step = Lookup(node.dtype, operand(node.args[0]), (step_of(node.args[1]),))
            else:
                step = Apply(node.dtype, node.attr, tuple(map(step_of, node.args)))
            numbers[node] = builder.add(step)
        last, shape = step_of(root), domain.domain
        if reduction:
            name, kept = reduction
            last, shape = builder.add(Reduce(root.dtype, name, kept, shape[kept:], (last,))), shape[:kept]
        return build.generic(shape, builder.finish(last), list(operands))
