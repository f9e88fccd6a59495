"""Distinct programs that a plausible cost model could choose, from unfused to over-fused.

A random node for each class gives programs that nobody would run. Instead each sample is the search's answer with a
random set of the input's tensors kept in memory, under a model that weighs arithmetic and traffic at random.
"""

import dataclasses
import itertools
import random
from collections.abc import Iterator

from eqsat.errors import ProgramError
from eqsat.ir.access import VIEWS
from eqsat.ir.nodes import Program
from eqsat.ir.structure import Structure
from eqsat.pipeline import Saturated, lower_for_native
from eqsat_extract.cost_models import CostModel
from eqsat_extract.problem import Problem, Selection
from eqsat_extract.search import Search
from eqsat_extract.validate import validate

_MOST_RECOMPUTATION = 32  # times the input's flops; past it, a sample takes long to time and teaches nothing
_PATIENCE = 30  # attempts in a row that find nothing new
_NOT_COMPUTED = VIEWS | {"param", "constant", "splat", "iota"}


def sample_selections(saturated: Saturated, count: int, seed: int) -> list[Selection]:
    flops = saturated.pricing("flops")
    most_flops = _MOST_RECOMPUTATION * max(flops.input_cost(), 1)
    found: dict[str, Selection] = {}
    attempts, misses = _attempts(saturated, random.Random(seed)), 0
    while len(found) < count and misses < _PATIENCE:
        selection, misses = next(attempts), misses + 1
        if selection is None or (found and sum(map(flops.kernel_cost, selection.values())) > most_flops):
            continue
        digest = running_digest(saturated.graph.build(selection))
        if digest not in found:
            found[digest], misses = selection, 0
    return list(found.values())


def running_digest(program: Program) -> str:
    """An op and its generic are one program once they run."""
    return Structure(lower_for_native(program)).digest


def _attempts(saturated: Saturated, rng: random.Random) -> Iterator[Selection | None]:
    graph, seconds = saturated.graph, saturated.options.limits.seconds
    default = saturated.pricing("roofline").problem()
    extraction = saturated.extract().extraction
    assert extraction
    yield default.live(extraction.selection)

    originals = {eclass: graph.nodes[number] for eclass, number in graph.original.items()}
    computed = [eclass for eclass, node in originals.items() if node.op not in _NOT_COMPUTED]
    computed = [eclass for eclass in computed if eclass not in graph.roots and graph.classes[eclass].type.size > 1]
    moved = [eclass for eclass, node in originals.items() if node.op in ("transpose", "reverse", "view")]
    yield _keeping(default, computed, seconds)
    for name in ("traffic", "flops", "size"):
        yield _keeping(saturated.pricing(name).problem(), [], seconds)
    for attempt in itertools.count():
        problem = default if attempt % 2 else saturated.pricing(_random_model(rng)).problem()
        share = rng.random() ** 2  # most near the fused end, where the choice is hard
        kept = [eclass for eclass in computed + moved if rng.random() < share]
        yield _keeping(problem, kept, seconds)


def _random_model(rng: random.Random) -> CostModel:
    bytes_a_flop = 10 ** rng.uniform(-3, 1)
    return CostModel(lambda node: node.bytes + bytes_a_flop * node.flops)


def _keeping(problem: Problem, kept: list[int], seconds: float) -> Selection | None:
    """The search reads a root instead of computing it again. Roots that nothing then reads are dropped."""
    selection = Search().extract(dataclasses.replace(problem, roots=[*problem.roots, *kept]), seconds).selection
    try:
        validate(problem, selection)
    except ProgramError:  # a pass forbids storing one of them
        return None
    return problem.live(selection)
