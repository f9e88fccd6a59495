"""The outline of a pattern: its ops without their types, found by tracing it at a few of them."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eqsat.ir.nodes import Node, topological
from eqsat.ir.scalar_ops import SCALAR_OPS
from eqsat.ir.types import BOOL, C64, F16, F32, I32, DType, TensorType, from_bits
from eqsat_rules.authoring import samples
from eqsat_rules.authoring.definition import Declined, Definition, Instance
from eqsat_rules.authoring.terms import Failure
from eqsat_rules.authoring.variables import CONST, TENSOR, Binding, Literal

# NumPy adds these where the types ask for them, so a skeleton has none, and matching looks through them.
IMPLICIT = frozenset({"cast", "broadcast", "reshape"})
MAX_PATTERN_OPS = 200
_PROBE_EXTENT = 8
_SELECTIONS = frozenset({"slice", "reverse", "view", "batch_extract"})
_LOGIC = IMPLICIT | {"and", "or", "xor", "not", "ne"}


class Skeleton(NamedTuple):
    key: str  # from `key_of`, or TENSOR or CONST for a variable
    args: tuple["Skeleton", ...] = ()
    variable: int = -1
    commutes: bool = False

    @property
    def size(self) -> int:
        return 1 + sum(arg.size for arg in self.args)


@dataclass(frozen=True)
class Outline:
    skeletons: dict[str, tuple[Skeleton, ...]]  # by the key of the node at the root
    ops: frozenset[str]
    depth: int
    conditions: frozenset[int]  # the variables that are only ever tested for truth
    converts: bool  # it casts, broadcasts or reshapes a variable itself, so a node may match in several ways
    example: Instance
    root: str  # the key of the op at the root, at ordinary types


def key_of(node: Node) -> str:
    """What two nodes must share to be the same op at different types."""
    if node.op == "pointwise":
        return str(node.attr)
    if node.op in ("reduce", "scan"):
        return f"{node.op} {node.attr[0]}"
    return "slice" if node.op in _SELECTIONS else node.op


def commutes(node: Node) -> bool:
    return node.op == "pointwise" and SCALAR_OPS[node.attr].commutative


def is_elementwise(*roots: Node) -> bool:
    """Whether only scalar ops and NumPy's own broadcasting lie between the variables and the roots."""
    return all(
        node.op in ("param", "splat", "pointwise")
        or (node.op == "broadcast" and node.attr == tuple(range(node.rank - len(node.attr), node.rank)))
        for node in topological(roots)
    )


def outline(definition: Definition) -> Outline:
    """Raises ProgramError for a malformed rule."""
    failures: list[Failure] = []
    probes = list(_probes(definition, failures))
    if not probes:
        raise _never_typed(definition, failures)
    if all(isinstance(instance.replacement, Failure) for _, instance in probes):
        failure: Any = probes[0][1].replacement
        if failure.is_unsupported or isinstance(failure.error, NameError | AttributeError):
            raise definition.malformed(f"in the replacement, {failure}", failure.line)
    skeletons: dict[str, dict[Skeleton, None]] = {}
    ops, depth, bound = set[str](), 0, set[int]()
    for binding, instance in probes:
        skeleton, height, variables = _skeleton(definition, binding, instance)
        bound |= variables
        if instance.pattern.args and len(variables) == len(definition.tensors + definition.constants):
            skeletons.setdefault(key_of(instance.pattern), {})[skeleton] = None
            ops |= _SELECTIONS if instance.pattern.op in _SELECTIONS else {instance.pattern.op}
            depth = max(depth, height)
    for number in definition.tensors + definition.constants:
        if number not in bound:
            raise definition.malformed(f"the variable {definition.variables[number].name} is not bound by the pattern")
    if not skeletons:
        raise definition.malformed("the pattern is a bare variable, which would match everything")
    example = probes[0][1]
    found = {key: tuple(group) for key, group in skeletons.items()}
    conditions = _conditions(example)
    numbers = {param for number, param in example.params.items() if number not in conditions}
    converts = any(key_of(node) in IMPLICIT and node.args[0] in numbers for node in topological([example.pattern]))
    return Outline(found, frozenset(ops), depth + 1, conditions, converts, example, next(iter(found)))


def _probes(definition: Definition, failures: list[Failure]) -> Iterator[tuple[Binding, Instance]]:
    def attempts(cases: Any) -> Iterator[tuple[Binding, Instance]]:
        for dtypes, shapes in cases:
            binding = _probe_binding(definition, dtypes, shapes)
            if isinstance(outcome := definition.instantiate(binding), Failure):
                failures.append(outcome)
            elif not isinstance(outcome, Declined):
                yield binding, outcome

    def alike(dtype: DType, rank: int) -> tuple[samples.DTypes, samples.Shapes]:
        return (dtype,) * count, ((_PROBE_EXTENT,) * rank,) * count

    count = len(definition.tensors)
    if not count:
        raise definition.malformed("it has no tensor variable")
    found = list(attempts(alike(dtype, 2) for dtype in (F32, I32, BOOL, C64)))
    if not found or not is_elementwise(found[0][1].pattern):
        dtype = found[0][0][definition.tensors[0]].dtype if found else F32
        found += attempts([alike(dtype, 3), alike(dtype, 1), alike(F16, 2)])
    if not found:  # the pattern wants unlike shapes, unlike dtypes or particular extents
        shapes = samples.shape_cases(definition, random.Random(0))[::-1]
        unlike = list(itertools.islice(itertools.product((F32, I32, BOOL), repeat=count), 81))
        cases: list[Any] = [((dtype,) * count, case) for dtype in (F32, I32) for case in shapes]
        cases += [(dtypes, alike(F32, rank)[1]) for rank in (2, 1) for dtypes in unlike]
        cases += [alike(dtype, 2) for dtype in samples.DTYPES]
        found += itertools.islice(attempts(cases), 4)
    return iter(found)


def _probe_binding(definition: Definition, dtypes: samples.DTypes, shapes: samples.Shapes) -> Binding:
    types, shape, rank = map(TensorType, dtypes, shapes), shapes[0], len(shapes[0])
    values: list[Any] = []
    for number, (_, kind) in enumerate(definition.variables):
        nth = sum(other.kind == kind for other in definition.variables[:number])
        if kind == TENSOR:
            values.append(next(types))
        elif kind == CONST:  # a value that the rule is unlikely to spell, by which to find it in the pattern
            values.append(Literal.of(nth == 0 if dtypes[0] == BOOL else 83 + 6 * nth, dtypes[0]))
        else:
            rotated = tuple((axis + 1) % rank for axis in range(rank))
            values.append({"Axis": 0, "Axes": (0,), "Permutation": rotated, "Shape": (1,) * (nth + 1) + shape}[kind])
    return tuple(values)


def _never_typed(definition: Definition, failures: list[Failure]) -> Exception:
    if not failures:
        return definition.malformed("it returns None; it must return a pair, the pattern and its replacement")
    failure = next((failure for failure in failures if failure.is_unsupported), failures[0])
    if isinstance(failure.error, NameError):
        return definition.malformed(f"{failure}; the variables of a rule are its parameters", failure.line)
    advice = "; a variable that is no tensor needs an annotation such as eqsat.Axis" * ("depends on" in str(failure))
    start = "" if failure.is_unsupported else "the pattern is well typed nowhere: "
    return definition.malformed(f"{start}{failure}{advice}", failure.line)


def _skeleton(definition: Definition, binding: Binding, instance: Instance) -> tuple[Skeleton, int, set[int]]:
    """With its height, and the variables that it binds."""
    numbers = {param: number for number, param in instance.params.items()}
    made: dict[Node, Skeleton] = {}
    heights: dict[Node, int] = {}
    sizes: dict[Node, int] = {}
    for node in topological([instance.pattern]):
        heights[node] = 1 + max((heights[arg] for arg in node.args), default=-1)
        sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
        if sizes[node] > MAX_PATTERN_OPS:
            raise definition.malformed(f"the pattern is past the limit of {MAX_PATTERN_OPS} ops")
        if node.op == "param":
            made[node] = Skeleton(TENSOR, variable=numbers[node])
        elif node.op == "splat":
            value = np.complex128(from_bits(node.attr, node.dtype))
            number = next((k for k in definition.constants if np.complex128(binding[k].value) == value), None)
            made[node] = Skeleton("splat") if number is None else Skeleton(CONST, variable=number)
        elif key_of(node) in IMPLICIT:
            made[node] = made[node.args[0]]
        else:
            made[node] = Skeleton(key_of(node), tuple(made[arg] for arg in node.args), commutes=commutes(node))
    return made[instance.pattern], heights[instance.pattern], {part.variable for part in made.values()} - {-1}


def _conditions(instance: Instance) -> frozenset[int]:
    as_numbers = {instance.pattern}
    for node in reversed(topological([instance.pattern])):
        if node in as_numbers or key_of(node) not in _LOGIC:
            as_numbers.update(node.args[key_of(node) == "select" :])
    return frozenset(number for number, param in instance.params.items() if param not in as_numbers)
