"""The one check of every extractor's answer."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral

from eqsat.errors import ProgramError
from eqsat_extract.problem import Kernel, Problem, Selection


def validate(problem: Problem, selection: Selection, name: Callable[[int], str] = str) -> None:
    """Raise ProgramError unless the part of `selection` that the roots need is a program. `name` spells a class."""
    if not isinstance(selection, Mapping):
        raise ProgramError(f"a selection maps classes to kernels; got {type(selection).__name__}")

    def operands(eclass: int) -> list[int]:
        if eclass not in selection:
            raise ProgramError(f"class {name(eclass)} is needed, but no node was chosen for it")
        _validate_kernel(problem, eclass, selection[eclass], name)
        return problem.operands(selection[eclass])

    _walk(problem.roots, operands, name)


def _validate_kernel(problem: Problem, owner: int, kernel: Kernel, name: Callable[[int], str]) -> None:
    if not isinstance(kernel, Kernel):
        raise ProgramError(f"the choice for class {name(owner)} must be a Kernel; got {kernel!r}")
    if not kernel.inner and not _inlined_children(problem, owner, kernel.node, name):
        return
    chosen = dict(kernel.inner)
    where = f"the kernel of class {name(owner)}"

    def inlined_children(eclass: int) -> list[int]:
        if eclass != owner and eclass not in chosen:
            raise ProgramError(f"class {name(eclass)} is needed in {where}, but no node was chosen for it")
        return _inlined_children(problem, eclass, kernel.node if eclass == owner else chosen[eclass], name)

    unlisted = _walk([owner], inlined_children, name) - {owner}
    for eclass, _ in kernel.inner:
        if eclass not in unlisted:
            raise ProgramError(f"{where} lists class {name(eclass)} twice, or without inlining it")
        unlisted.remove(eclass)


def _inlined_children(problem: Problem, eclass: int, number: int, name: Callable[[int], str]) -> list[int]:
    if not isinstance(number, Integral) or not 0 <= number < len(problem.nodes):
        raise ProgramError(f"class {name(eclass)} chose {number!r}, which is not a node")
    node = problem.nodes[number]
    if node.eclass != eclass:
        raise ProgramError(f"class {name(eclass)} chose a node of another class, {name(node.eclass)}")
    if node.cost == math.inf:
        raise ProgramError(f"class {name(eclass)} chose a node that its infinite cost forbids")
    return [child for child in node.children if problem.inlined[child]]


def _walk(roots: Iterable[int], children: Callable[[int], list[int]], name: Callable[[int], str]) -> set[int]:
    """The classes that `roots` reach, which must not form a cycle."""
    graph: dict[int, list[int]] = {}
    pending = list(roots)
    while pending:
        if (eclass := pending.pop()) not in graph:
            graph[eclass] = children(eclass)
            pending += graph[eclass]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = [name(eclass) for eclass in reversed(error.args[1])]
        path = " -> ".join(cycle if len(cycle) <= 10 else [*cycle[:8], "...", cycle[-1]])
        raise ProgramError(f"class {cycle[0]} depends on itself through the cycle {path}") from None
    return set(graph)
