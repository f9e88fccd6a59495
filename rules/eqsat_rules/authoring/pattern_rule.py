"""`@eqsat.rule`: a rewrite rule from a function that returns a pattern and its replacement."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from eqsat.egraph.rules import TensorGraph, TensorRule
from eqsat.errors import ProgramError, UnsoundRuleError
from eqsat.ir.nodes import Node, substitute
from eqsat.ir.types import BOOL, NATIVE_DTYPES, DType, TensorType, kind, nominal
from eqsat_rules.authoring import source
from eqsat_rules.authoring.definition import Declined, Definition, Instance
from eqsat_rules.authoring.matching import Site
from eqsat_rules.authoring.skeletons import IMPLICIT, Outline, key_of, outline
from eqsat_rules.authoring.variables import (
    CONST,
    TENSOR,
    Binding,
    TensorFacts,
    Variable,
    has_only_positional_parameters,
    variables_of,
)

if TYPE_CHECKING:
    from eqsat_rules.authoring.verdicts import Verdict

Guard = Callable[..., Any]
_FLOATS = frozenset(dtype for dtype in NATIVE_DTYPES if kind(dtype) == "f")
_INSTANCES_KEPT = 512


class Match(NamedTuple):
    reading: tuple[Any, ...]  # a class or a value for each variable
    binding: Binding
    instance: Instance


class Miss(NamedTuple):
    """How near a node comes to matching."""

    score: float  # infinite if only a guard stands in the way
    words: str


class Direction:
    """One way of reading a rule. Nothing is traced until it is first used."""

    def __init__(self, definition: Definition) -> None:
        self.written = definition
        self._instance = functools.lru_cache(_INSTANCES_KEPT)(definition.instantiate)
        self._verified: set[Binding] = set()

    @functools.cached_property
    def outline(self) -> Outline:
        return outline(self.written)

    @functools.cached_property
    def definition(self) -> Definition:
        """An identity of the reals is about floats, unless `dtypes` says otherwise. A condition is about booleans."""
        written = self.written
        dtypes = dict(written.dtypes)
        general = dtypes.pop("", _FLOATS if written.over_reals else None)
        for number, variable in enumerate(written.variables):
            if general is not None and variable.kind in (TENSOR, CONST):
                dtypes.setdefault(variable.name, general | {BOOL} if number in self.outline.conditions else general)
        return dataclasses.replace(written, dtypes=dtypes)

    def matches(self, site: Site, guarded: bool = True) -> Iterator[Match]:
        seen = set()
        for skeleton in self.outline.skeletons.get(key_of(site.node), ()):
            for proposal in site.proposals(skeleton):
                for reading in site.readings(self.written, proposal):
                    if reading in seen and not self.outline.converts:
                        break
                    binding = _binding(reading)
                    if guarded and self.definition.failed_guard(binding) is not None:
                        continue
                    instance = self._instance(binding)
                    if isinstance(instance, Instance) and reading not in seen and site.holds(instance, reading):
                        seen.add(reading)
                        yield Match(reading, binding, instance)
                        if not self.outline.converts:
                            break

    def miss(self, site: Site) -> Miss | None:
        """Why there is no match at a node, or None if its op is not the pattern's."""
        definition, skeletons = self.definition, self.outline.skeletons.get(key_of(site.node), ())
        for match in self.matches(site, guarded=False):
            guard, bound = definition.failed_guard(match.binding), definition.describe(match.binding)
            if isinstance(guard, Variable):
                allowed = ", ".join(d.name for d in NATIVE_DTYPES if d in definition.dtypes[guard.name])
                return Miss(np.inf, f"the dtype of {guard.name} must be one of {allowed}, but {bound}")
            if guard is not None:
                return Miss(np.inf, f"the guard `{source.guard_name(guard)}` is false for {bound}")
        if not skeletons or (key_of(site.node) != self.outline.root and key_of(site.node) not in IMPLICIT):
            return None
        for proposal in site.proposals(skeletons[0]):
            for reading in site.readings(definition, proposal):
                bound = definition.describe(_binding(reading))
                if isinstance(self._instance(_binding(reading)), Declined):
                    return Miss(np.inf, f"the rule returns None for {bound}")
                return Miss(1e9, f"the ops agree, but a literal, an axis or a type does not, with {bound}")
        count, words = site.likeness(skeletons[0])
        return Miss(count, words or "a variable would have to be two different tensors")

    def as_traced(self) -> list[str]:
        """The two sides at some types, for a rule whose source is gone."""
        from eqsat_codegen import numpy_source

        names = [self.written.variables[number].name for number in self.written.tensors]
        sides = self.outline.example.pattern, self.outline.example.replacement
        return [numpy_source.outline(side, 8, names) if isinstance(side, Node) else "..." for side in sides]

    def verify(self, seed: int) -> Verdict:
        from eqsat_rules.authoring.verification import Search

        return Search(self.definition, self.outline.conditions, seed).everywhere()

    def require_sound(self, binding: Binding) -> None:
        """Verify the rule for a match, unless that was done for the same types."""
        if binding in self._verified:
            return
        from eqsat_rules.authoring.verification import Search

        is_familiar = _ranks(binding) in self._verified
        search = Search(self.definition, self.outline.conditions)
        found = (search.only(binding) if is_familiar else search.like(binding)).counterexample
        if found is not None:
            raise UnsoundRuleError(f"{self.definition.place()}: rule {self.definition.name} is unsound:", found)
        self._verified |= {binding, _ranks(binding)}


def _binding(reading: tuple[Any, ...]) -> Binding:
    return tuple(value.type if type(value) is Node else value for value in reading)


def _ranks(binding: Binding) -> Binding:
    """A binding without its extents, but for which of them are 0 or 1."""
    return tuple((x.dtype, *(min(n, 2) for n in nominal(x.shape))) if type(x) is TensorType else x for x in binding)


class PatternRule(TensorRule):
    """What `@eqsat.rule` makes. `function` is the function as it was written."""

    function: Callable[..., Any]
    directions: tuple[Direction, ...]
    is_built_in: bool  # the test suite has verified it

    def __init__(self, definition: Definition, both_ways: bool) -> None:
        definitions = [definition] + [dataclasses.replace(definition, backwards=True)] * both_ways
        vars(self).update(
            name=definition.name,
            fast_math=definition.over_reals,
            function=definition.function,
            directions=tuple(map(Direction, definitions)),
            is_built_in=str(definition.function.__module__).startswith("eqsat_rules."),
            __doc__=definition.function.__doc__,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """By its name if it can be imported, and otherwise without its caches, which do not pickle."""
        module = self.function.__module__
        if module != "__main__" and getattr(sys.modules.get(module), self.name, None) is self:
            return pkgutil.resolve_name, (f"{module}:{self.name}",)
        return PatternRule, (dataclasses.replace(self.directions[0].definition), len(self.directions) > 1)

    @functools.cached_property
    def ops(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset().union(*(direction.outline.ops for direction in self.directions))

    @functools.cached_property
    def depth(self) -> int:  # type: ignore[override]
        return max(direction.outline.depth for direction in self.directions)

    @functools.cached_property
    def identity(self) -> str:  # type: ignore[override]
        written, arrow = source.written(self.function), " <-> " if len(self.directions) > 1 else " -> "
        if self.__doc__ and (written is None or written.steps):
            return self.__doc__.strip().partition("\n")[0]
        if written is None:
            return arrow.join(self.directions[0].as_traced())
        guards = [source.guard_name(guard) for guard in self.directions[0].definition.guards]
        where = f", where {'; '.join(written.steps)}" * bool(written.steps)
        return " ".join(f"{arrow.join(written.sides)}{where}{', if ' * bool(guards)}{' and '.join(guards)}".split())

    def rewrite(self, node: Node, graph: TensorGraph) -> Iterator[Node]:  # type: ignore[override]
        key = key_of(node)
        for direction in self.directions:
            if key not in direction.outline.skeletons:
                continue
            for reading, binding, instance in direction.matches(Site(node, graph)):
                if not self.is_built_in:
                    direction.require_sound(binding)
                if isinstance(instance.replacement, Node) and instance.replacement.type == node.type:
                    classes = {param: reading[number] for number, param in instance.params.items()}
                    copies = substitute([instance.replacement], classes)
                    for old in copies.keys() - classes.keys():
                        copies[old].origin = node.origin
                    yield copies[instance.replacement]

    def verify(self, seed: int = 0) -> Verdict:
        verdicts = [direction.verify(seed) for direction in self.directions]
        failed = [verdict for verdict in verdicts if not verdict.ok]
        return failed[0] if failed else dataclasses.replace(verdicts[0], cases=sum(v.cases for v in verdicts))

    def defining_parts(self) -> tuple[Any, ...]:
        """All that the rule's behaviour depends on, for the key of the disk cache."""
        return tuple(direction.written for direction in self.directions)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"<rule {self.name}: {self.identity}>"


@overload
def rule(function: Callable[..., Any], /) -> PatternRule: ...


@overload
def rule(
    *,
    when: Guard | Iterable[Guard] = ...,
    dtypes: Any = ...,
    both_ways: bool = ...,
    fast_math: bool = ...,
    rtol: float = ...,
    atol: float = ...,
) -> Callable[[Callable[..., Any]], PatternRule]: ...


def rule(
    function: Any = None,
    /,
    *,
    when: Guard | Iterable[Guard] = (),
    dtypes: Any = None,
    both_ways: bool = False,
    fast_math: bool = False,
    rtol: float = 0.0,
    atol: float = 0.0,
) -> Any:
    """Make a rewrite rule from a function that returns a pattern and its replacement, in NumPy syntax.

    The parameters are the variables: tensors, unless annotated as `Const`, `Axis`, `Axes`, `Permutation` or `Shape`.

    Args:
        when: Guards. Each is a function of some of the variables, which it names as the rule does.
        dtypes: The dtypes that the variables may have: letters of "biufc", dtypes, or a dict of either by variable.
        both_ways: Also rewrite the replacement to the pattern.
        fast_math: The rule is an identity of the reals. It fires only under `fast_math`.
        rtol: The rule is an approximation to this relative error, plus `atol`. It fires only under `fast_math`.
    """

    def declare(function: Any) -> PatternRule:
        if not inspect.isfunction(function):
            raise ProgramError(f"eqsat.rule takes a function, not {type(function).__name__}")
        guards = (when,) if callable(when) or not isinstance(when, Iterable) else tuple(when)
        plain, line = Definition(function, variables_of(function), guards), function.__code__.co_firstlineno
        if not has_only_positional_parameters(function):
            raise plain.malformed("each variable must be an ordinary parameter", line)
        if not all(map(inspect.isfunction, guards)):
            raise plain.malformed("`when` takes a function, or a list of functions", line)
        if not all(isinstance(bound, int | float) and bound >= 0 for bound in (rtol, atol)):
            raise plain.malformed("rtol and atol must be numbers that are not negative", line)
        over_reals = bool(fast_math or rtol or atol)
        definition = dataclasses.replace(
            plain, dtypes=_allowed(plain, dtypes), over_reals=over_reals, rtol=rtol, atol=atol
        )
        made = PatternRule(definition, both_ways)
        if not made.is_built_in:  # a malformed rule fails where it is written
            _ = made.ops, definition.guard_arguments
        return made

    return declare if function is None else declare(function)


def _allowed(definition: Definition, dtypes: Any) -> dict[str, frozenset[DType]]:
    """By the name of the variable. The empty name stands for all the others."""
    line = definition.function.__code__.co_firstlineno
    names = {"", *(variable.name for variable in definition.variables if variable.kind in (TENSOR, CONST))}
    found = {}
    for name, given in (dtypes if isinstance(dtypes, Mapping) else {} if dtypes is None else {"": dtypes}).items():
        if name not in names:
            raise definition.malformed(f"`dtypes` names {name}, which is no tensor or constant of the rule", line)
        if isinstance(given, str) and set(given) <= set("biufc"):
            found[name] = frozenset(dtype for dtype in NATIVE_DTYPES if kind(dtype) in given)
            continue
        try:
            found[name] = frozenset(map(np.dtype, given if isinstance(given, list | tuple | set) else [given]))
        except TypeError:
            raise definition.malformed(f'`dtypes` takes letters of "biufc" or dtypes, not {given!r}', line) from None
    return found


def same_dtype(*tensors: TensorFacts) -> bool:
    """A guard: all the tensor variables have one dtype."""
    return len({tensor.dtype for tensor in tensors}) == 1


def same_shape(*tensors: TensorFacts) -> bool:
    """A guard: all the tensor variables have one shape."""
    return len({tensor.shape for tensor in tensors}) == 1
