"""Checks a saturated e-graph by running it: every node of a class must give the class's value."""

import collections
import dataclasses
import random
from collections.abc import Iterator

import numpy as np

from eqsat.egraph.graph import Graph
from eqsat.ir import build
from eqsat.ir.nodes import Node, Program
from eqsat.ir.unfuse import unfuse
from eqsat_rules.authoring import samples
from eqsat_rules.authoring.comparison import Comparison, Standard
from eqsat_rules.authoring.verdicts import Counterexample, difference, program_script, value_code


def alternatives(graph: Graph) -> Iterator[tuple[Node, Node]]:
    """For each node but the first of its class: the first and this one, as tensor ops over the program's parameters."""
    chosen = _first_nodes(graph)
    tensors: dict[int, Node] = {}
    # A node may have its own class below it, so an element's node is expanded in a spare class.
    scratch, spare = dataclasses.replace(graph, classes=[*graph.classes, graph.classes[0]]), len(graph.classes)

    def term(number: int) -> Node:
        eclass, op, attr, _ = graph.nodes[number]
        type_, is_element, origin = graph.classes[eclass]
        if is_element:
            scratch.classes[spare], chosen[spare] = graph.classes[eclass], number
            body, operands = scratch.body(spare, chosen)
            return unfuse(build.generic(type_.shape, body, [tensors[operand] for operand in operands]))
        if op == "param":
            return graph.program.params[attr.number]
        op, attr, operands = graph.operation(number, chosen)
        return unfuse(Node(op, (tensors[operand] for operand in operands), attr, type_, origin))

    firsts = dict(chosen)
    for eclass, number in firsts.items():
        if not graph.classes[eclass].is_element:
            tensors[eclass] = term(number)
    for number, node in enumerate(graph.nodes):
        if firsts[node.eclass] != number:
            yield tensors.get(node.eclass) or term(firsts[node.eclass]), term(number)


def _first_nodes(graph: Graph) -> dict[int, int]:
    """A node for each class, operands first, and the input program's own where there is one."""
    chosen = dict(graph.original)
    users = collections.defaultdict(list)
    waiting = [len(set(node.children) - chosen.keys()) for node in graph.nodes]
    for number, node in enumerate(graph.nodes):
        for child in set(node.children):
            users[child].append(number)
    ready = [number for number, count in enumerate(waiting) if not count]
    for number in ready:  # grows
        if (eclass := graph.nodes[number].eclass) not in chosen:
            chosen[eclass] = number
            for user in users[eclass]:
                waiting[user] -= 1
                ready += [user] * (not waiting[user])
    return chosen


def unequal_nodes(graph: Graph, standard: Standard, seed: int, trials: int = 3) -> Counterexample | None:
    params, choices, rng = graph.program.params, random.Random(seed), np.random.default_rng(seed)
    cases = [samples.trial_arrays(params, trial, choices, rng, standard.over_reals) for trial in range(trials)]
    for first, other in alternatives(graph):
        comparison = Comparison(params, (first, other), standard)
        for inputs in () if comparison.is_trivial else cases:
            if first.type != other.type:
                reason, expected, got = f"one form gives {first.type}, and another {other.type}", None, None
            elif (outcome := comparison.compare(inputs)).wrong.any():
                reason, expected, got = difference(outcome), outcome.expected, outcome.got
            else:
                continue
            named = {f"arg{number}": value for number, value in enumerate(inputs)}
            lines = [f"{name} = {value_code(value)}" for name, value in named.items()]
            code = program_script(Program(params, (first, other)), lines, list(named), reason)
            return Counterexample(reason, named, expected, got, code)
    return None
