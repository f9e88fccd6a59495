"""Checks a saturated e-graph by running it: every node of a class must give the class's value."""

import random

import numpy as np

from eqsat.egraph.graph import Graph
from eqsat.ir.nodes import Program
from eqsat.ir.unfuse import unfuse_program
from eqsat_rules.authoring import samples
from eqsat_rules.authoring.comparison import Comparison, Standard
from eqsat_rules.authoring.graph_terms import GraphTerms
from eqsat_rules.authoring.verdicts import Counterexample, difference, program_script, value_code


def unequal_nodes(graph: Graph, standard: Standard, seed: int, trials: int = 4) -> Counterexample | None:
    """Compare each node with the first of its class. If all agree, so do all the programs that could be extracted."""
    params, choices, rng = graph.program.params, random.Random(seed), np.random.default_rng(seed)
    cases = [samples.trial_arrays(params, trial, choices, rng, standard.over_reals) for trial in range(trials)]
    terms = GraphTerms(graph)
    for number, node in enumerate(graph.nodes):
        if terms.first[node.eclass] == number:
            continue
        both = Program(params, (terms.term(terms.first[node.eclass]), terms.term(number)))
        comparison = Comparison(params, unfuse_program(both).results, standard)
        for inputs in () if comparison.is_trivial else cases:
            if (outcome := comparison.compare(inputs)).wrong.any():
                named = {f"arg{k}": value for k, value in enumerate(inputs)}
                lines, reason = [f"{name} = {value_code(value)}" for name, value in named.items()], difference(outcome)
                code = program_script(both, lines, list(named), reason)
                return Counterexample(reason, named, outcome.expected, outcome.got, code)
    return None
