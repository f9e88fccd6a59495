"""Nodes and programs. `build` makes nodes, and says for each op what its operands and attribute are."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir.types import BOOL, DType, Shape, TensorType, dtype_name

SEVERAL = TensorType(BOOL, (0,))  # the type of a node with several results, which `result` nodes pick from


class Origin(NamedTuple):
    """Where the user wrote an op. It is no part of the op's meaning, and survives rewriting."""

    file: str
    line: int
    column: int = 0
    attributes: tuple[tuple[str, str], ...] = ()  # MLIR's discardable attributes, as printed
    dialect: str = ""  # of an MLIR op

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")


class Node:
    """One op. Nodes compare by identity, and only `origin` may be set after construction."""

    __slots__ = ("args", "attr", "op", "origin", "type")

    def __init__(
        self, op: str, args: Iterable[Node], attr: Any, type: TensorType, origin: Origin | None = None
    ) -> None:
        self.op, self.args, self.attr, self.type, self.origin = op, tuple(args), attr, type, origin

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    def with_args(self, args: Iterable[Node]) -> Node:
        return Node(self.op, args, self.attr, self.type, self.origin)

    def __repr__(self) -> str:
        return f"<{self.attr if self.op == 'pointwise' else self.op} {self.type}>"


class Constant:
    """A dense array that compares by content."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.digest = hashlib.blake2b(array.reshape(-1).view(np.uint8).data, digest_size=20).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Constant({dtype_name(self.array.dtype)}, {self.array.shape}, {self.digest})"


@dataclass(frozen=True, eq=False)
class Callee:
    """What an opaque call runs. It must be pure, but for raising, and must not write to its operands."""

    name: str
    function: Callable[..., Sequence[np.ndarray]] | None  # None: it can be printed, but not run
    source: Any = None  # what the front end needs to print the op again


CONTROL_OPS = ("call", "loop", "case")  # they run other programs or Python, and are no kernels


class Nested(NamedTuple):
    """The attribute of the ops with regions or several results. A region sees only its own parameters."""

    results: tuple[TensorType, ...]
    regions: tuple[Program, ...] = ()
    detail: Any = None


def topological(roots: Iterable[Node], known: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """The nodes that the roots need, operands first. The walk stops at, and leaves out, `known` nodes."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Any]] = [(None, iter(roots))]
    while stack:
        node, operands = stack[-1]
        for operand in operands:
            if operand not in seen and not known(operand):
                seen.add(operand)
                stack.append((operand, iter(operand.args)))
                break
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


@dataclass(frozen=True, eq=False)
class Program:
    params: tuple[Node, ...]
    results: tuple[Node, ...]
    writes: tuple[tuple[int, Node], ...] = ()  # (parameter number, the value that the caller finds there afterwards)
    effects: tuple[Node, ...] = ()  # calls that run although nothing reads them, before any argument is written
    name: str = "main"
    source: Any = field(default=None, repr=False)  # the front end's notes for printing, such as a signature
    any_layout: tuple[int, ...] = ()  # the results whose axes may lie in memory in any order, as NumPy's may

    @property
    def roots(self) -> tuple[Node, ...]:
        return (*self.effects, *self.results, *(value for _, value in self.writes))

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return topological((*self.params, *self.roots))

    def with_roots(self, roots: Sequence[Node]) -> Program:
        first_result, first_write = len(self.effects), len(self.effects) + len(self.results)
        writes = tuple(zip((number for number, _ in self.writes), roots[first_write:], strict=True))
        results = tuple(roots[first_result:first_write])
        return replace(self, effects=tuple(roots[:first_result]), results=results, writes=writes)

    def transformed(self, change: Callable[[Node], Node]) -> Program:
        """Rebuild from the operands up. `change` sees each node but the parameters, with its new operands."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            args = tuple(new[arg] for arg in node.args)
            new[node] = node if node.op == "param" else change(node if args == node.args else node.with_args(args))
        return self.with_roots([new[root] for root in self.roots])

    def inlined(self, args: Sequence[Node]) -> tuple[Node, ...]:
        """The results, as nodes over `args`."""
        new = substitute(self.results, dict(zip(self.params, args, strict=True)))
        return tuple(new[result] for result in self.results)

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat table, because pickle recurses once for each link of a chain of nodes.
        number = {node: k for k, node in enumerate(self.nodes)}
        rows = [(n.op, tuple(number[arg] for arg in n.args), n.attr, n.type, n.origin) for n in self.nodes]
        groups = [[number[node] for node in group] for group in (self.params, self.results, self.effects)]
        writes = [(k, number[value]) for k, value in self.writes]
        return _from_table, (rows, groups, writes, self.name, self.source, self.any_layout)


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> dict[Node, Node]:
    """A copy of each node under the roots, with some nodes replaced."""
    new = dict(replacements)
    for node in topological(roots, replacements.__contains__):
        new[node] = node.with_args(new[arg] for arg in node.args)
    return new


def _from_table(rows: list[Any], groups: list[list[int]], writes: list[Any], *notes: Any) -> Program:
    nodes: list[Node] = []
    for op, args, *rest in rows:
        nodes.append(Node(op, (nodes[k] for k in args), *rest))
    params, results, effects = (tuple(nodes[k] for k in group) for group in groups)
    return Program(params, results, tuple((k, nodes[value]) for k, value in writes), effects, *notes)
