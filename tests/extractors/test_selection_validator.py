import math

import pytest

from eqsat.errors import ProgramError
from eqsat_extract.problem import ENode, Kernel, Problem
from eqsat_extract.validate import validate

PROBLEM = Problem(
    [
        ENode(0, (), 1),
        ENode(0, (2,), 1),
        ENode(0, (), math.inf),
        ENode(1, (0,), 1),
        ENode(1, (1,), 1),
        ENode(1, (2,), 1),
        ENode(2, (1,), 1),
    ],
    inlined=[False, True, False],
    roots=[2],
)
VALID = {0: Kernel(0), 2: Kernel(6, ((1, 3),))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({0: None}, "class 0 is needed, but no node"),
        ({0: Kernel(1)}, "depends on itself through the cycle (2 -> 0 -> 2|0 -> 2 -> 0)"),
        ({0: Kernel(2)}, "class 0 chose a node that its infinite cost forbids"),
        ({0: Kernel(3)}, "class 0 chose a node of another class, 1"),
        ({0: Kernel(-1)}, "class 0 chose -1, which is not a node"),
        ({0: 0}, "class 0 must be a Kernel"),
        ({0: Kernel(0, ((1, 3),))}, "lists class 1 twice, or without inlining it"),
        ({2: Kernel(6)}, "class 1 is needed in the kernel of class 2"),
        ({2: Kernel(6, ((1, 4),))}, "cycle 1 -> 1"),
        ({2: Kernel(6, ((1, 5),))}, "cycle 2 -> 2"),
        ({2: Kernel(6, ((1, 0),))}, "class 1 chose a node of another class, 0"),
        ({2: Kernel(6, ((1, 3), (1, 3)))}, "lists class 1 twice"),
    ],
)
def test_each_fault_names_its_class(change, message):
    validate(PROBLEM, VALID)
    selection = {eclass: kernel for eclass, kernel in (VALID | change).items() if kernel is not None}
    with pytest.raises(ProgramError, match=message):
        validate(PROBLEM, selection)
