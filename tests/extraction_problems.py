"""Small random extraction problems, and their optimum by brute force."""

import functools
import itertools
import math
import random

from eqsat_extract.problem import ENode, Kernel, Problem


def random_problem(seed, *, classes=7, inlined=0.0, costs=(0, 1, 2, 3, 5, 8), scale=1.0):
    """A cyclic graph in which every class can be computed. Its last class is a root."""
    rng = random.Random(seed)
    nodes = []
    for eclass in range(classes):
        below = rng.choices(range(eclass), k=rng.randint(1, 3)) if eclass > 1 else []
        nodes.append(ENode(eclass, tuple(below), scale * rng.choice(costs)))
        for _ in range(rng.randint(0, 2)):
            children = rng.choices(range(classes), k=rng.randint(0, 2))
            cost = rng.choice([*costs, math.inf]) + (0 if children else 6)
            nodes.append(ENode(eclass, tuple(children), scale * cost))
    rng.shuffle(nodes)
    roots = sorted({classes - 1, rng.randrange(classes)})
    return Problem(nodes, [eclass not in roots and rng.random() < inlined for eclass in range(classes)], roots)


def fusable_chain(length, *, op=1.0, store=4.0, load=2.0):
    """Tensor 2i is a kernel over body 2i+1, which is an op on the previous body, or a load of the tensor itself."""
    nodes = [ENode(0, (), 0.0), ENode(1, (0,), load)]
    start = {0: Kernel(0)}
    previous_load = 1
    for tensor in range(2, 2 * length + 2, 2):
        first = len(nodes)
        nodes += [ENode(tensor, (tensor + 1,), store), ENode(tensor + 1, (tensor - 1,), op)]
        nodes.append(ENode(tensor + 1, (tensor,), load))
        start[tensor] = Kernel(first, ((tensor - 1, previous_load), (tensor + 1, first + 1)))
        previous_load = first + 2
    return Problem(nodes, [False, True] * (length + 1), [2 * length], start)


def optimum(problem):
    """Try every kernel for every shared class."""

    def assignments(chosen, pending, options):
        pending = [eclass for eclass in pending if eclass not in chosen]
        if not pending:
            if is_acyclic({eclass: children for eclass, (_, children) in chosen.items()}):
                yield chosen
            return
        for choice, children in options(pending[0]):
            yield from assignments({**chosen, pending[0]: (choice, children)}, [*pending, *children], options)

    def node_options(eclass):
        for number in problem.members[eclass]:
            yield number, [child for child in problem.nodes[number].children if problem.inlined[child]]

    @functools.cache
    def kernel_options(owner):
        options = set()
        for body in assignments({}, [owner], node_options):
            nodes = [problem.nodes[number] for number, _ in body.values()]
            children = itertools.chain.from_iterable(node.children for node in nodes)
            options.add((sum(node.cost for node in nodes), frozenset(c for c in children if not problem.inlined[c])))
        return options

    return min(sum(cost for cost, _ in chosen.values()) for chosen in assignments({}, problem.roots, kernel_options))


def is_acyclic(graph):
    while leaves := [key for key, children in graph.items() if not any(child in graph for child in children)]:
        graph = {key: children for key, children in graph.items() if key not in leaves}
    return not graph
