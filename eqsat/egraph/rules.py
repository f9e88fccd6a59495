"""The two kinds of rule that saturation runs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from eqsat.ir.nodes import Node


class TensorGraph(Protocol):
    """The e-graph's tensor classes, as IR nodes.

    One node stands for each class. It has the class's type, and is the operand of every node that uses the class.
    """

    def forms(self, tensor: Node, op: str | None = None) -> Sequence[Node]:
        """The nodes that are known to equal `tensor`, which stands for a class; only those of one op if given."""

    def users(self, tensor: Node) -> Sequence[tuple[Node, Node]]:
        """Each node that has `tensor` as an operand, with the node that stands for its class."""


@dataclass(frozen=True)
class TensorRule:
    """A rule that computes its replacements in Python, for what depends on shapes, axes or values.

    `rewrite(node, graph)` sees each node whose op is in `ops`, and yields equal nodes. It builds them with `ir.build`
    over nodes of the graph. It is called again in later iterations only if the graph has changed near the node.
    A scalar op in `ops`, such as "add", stands for the pointwise nodes that apply it.
    """

    name: str
    identity: str  # one line, for people
    ops: frozenset[str]
    rewrite: Callable[[Node, TensorGraph], Iterable[Node]]
    fast_math: bool = False
    depth: int = 0  # how many links below the node it looks; negative if it also looks at users
    lowers: bool = False  # it exists to remove what it matches, whatever that costs
    terminates: bool = False  # it cannot feed itself for ever, so it goes on when the other rules' budget is spent


@dataclass(frozen=True)
class EgglogRule:
    """A rule that egglog matches and applies itself."""

    name: str
    identity: str
    commands: Callable[[], Iterable[Any]]  # egglog's `rule(...)` and `rewrite(...)` objects
    fast_math: bool = False
    on_elements: bool = False  # it runs only once the tensor rules are done, while loads are being answered
    removes: str | None = None  # the tensor op that it exists to replace at any cost; "view" for loads of copies


Rule = TensorRule | EgglogRule


def tensor_rule(*ops: str, **options: Any) -> Callable[[Callable[[Node, TensorGraph], Iterable[Node]]], TensorRule]:
    """The rule's name is the function's, and its identity the first line of the docstring."""
    return lambda rewrite: TensorRule(rewrite.__name__, _first_line(rewrite), frozenset(ops), rewrite, **options)


def egglog_rule(**options: Any) -> Callable[[Callable[..., Iterable[Any]]], EgglogRule]:
    """The function yields egglog rules. Its annotated parameters are their variables."""

    def declare(function: Callable[..., Iterable[Any]]) -> EgglogRule:
        def commands() -> Iterable[Any]:
            import egglog

            hints = function.__annotations__
            return function(*(egglog.var(name, sort) for name, sort in hints.items() if name != "return"))

        return EgglogRule(function.__name__, _first_line(function), commands, **options)

    return declare


def _first_line(function: Callable[..., Any]) -> str:
    return (function.__doc__ or "").strip().partition("\n")[0]
