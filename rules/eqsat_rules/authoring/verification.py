"""The search for a counterexample to a rule."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eqsat.interpreter import interpret
from eqsat.ir.nodes import Node, Program, topological
from eqsat.ir.types import BOOL, TensorType, kind, nominal
from eqsat_rules.authoring import samples
from eqsat_rules.authoring.comparison import Comparison, Standard
from eqsat_rules.authoring.definition import Definition, Instance
from eqsat_rules.authoring.samples import DTypes, Shapes
from eqsat_rules.authoring.skeletons import is_elementwise
from eqsat_rules.authoring.terms import Failure
from eqsat_rules.authoring.variables import Binding, Literal
from eqsat_rules.authoring.verdicts import Counterexample, Verdict, difference, script

Array = np.ndarray

_EXHAUSTIBLE = 1 << 17  # combinations of values
_POINTS_FOR_A_TRIAL = 512  # an elementwise rule is tried on this many values where another is tried once
_LARGE = 1 << 18  # elements; a match past this has its values checked only if no smaller case exists
_SHRINK_STEPS = 120


class _Refuted(Exception):
    def __init__(self, counterexample: Counterexample, binding: Binding) -> None:
        self.counterexample, self.binding = counterexample, binding


class Search:
    def __init__(self, definition: Definition, conditions: frozenset[int], seed: int = 0) -> None:
        self.definition, self.conditions = definition, conditions
        self.standard = Standard(definition.over_reals, definition.rtol, definition.atol)
        self.choices, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.cases = 0
        self._is_exhausted: dict[DTypes, bool] = {}
        self._points: dict[Any, float] = {}  # how many values each elementwise pair of terms has been tried on
        self._typed: list[Shapes] = []  # the shapes at which the pattern is well typed, the smallest first
        self._instances: dict[Binding, Any] = {}
        self._raises: Counterexample | None = None  # kept back, as one with two values to compare is more telling

    def everywhere(self) -> Verdict:
        """Try every shape at one dtype, and then every dtype at a few shapes."""
        return self._conclude(self._everywhere)

    def like(self, binding: Binding) -> Verdict:
        """Try the dtypes, ranks and constants of a match, at small extents and at its own."""
        return self._conclude(lambda: self._like(binding))

    def only(self, binding: Binding) -> Verdict:
        """Try a match briefly at its own extents, for when one like it has passed."""
        return self._conclude(lambda: self._try_own(binding, trials=3, is_alone=False))

    def _conclude(self, search: Callable[[], None]) -> Verdict:
        try:
            search()
        except _Refuted as refuted:
            smallest = self._at_smaller_shapes(refuted)
            self._is_exhausted.pop(tuple(smallest.binding[number].dtype for number in self.definition.tensors), None)
            return self._verdict(smallest.counterexample)
        if self._raises is not None:
            self._is_exhausted.clear()
        return self._verdict(self._raises)

    def _at_smaller_shapes(self, found: _Refuted) -> _Refuted:
        """A rare fault shows first among many elements. Now that it is known to be there, look harder at a few."""
        size = samples.elements(self._shapes(found.binding))
        smaller = [case for case in self._typed if 0 < samples.elements(case) < size and all(map(math.prod, case))]
        self._points.clear()
        try:
            for shapes in smaller[:: max(1, len(smaller) // 10)]:
                self._try(self._reshaped(found.binding, shapes), 60)
        except _Refuted as refuted:
            return refuted
        return found

    def _like(self, binding: Binding) -> None:
        extents = samples.named_extents(self.definition)
        self._typed = samples.shapes_like(self._shapes(binding), extents, self.choices)
        for shapes in self._typed:
            self._try(self._reshaped(binding, shapes), 8 if self._is_exhausted else 100)
        if self._raises is None:
            self._try_own(binding, 8 if self._is_exhausted else 100, is_alone=not self._is_exhausted)

    def _try_own(self, binding: Binding, trials: int, is_alone: bool) -> None:
        shapes = self._shapes(binding)
        size = max(samples.elements(shapes), 1)
        trials = min(trials, max(3, _LARGE // 4 // size))
        self._try(self._reshaped(binding, shapes), trials, values=size <= _LARGE or is_alone)

    def _shapes(self, binding: Binding) -> Shapes:
        return tuple(nominal(binding[number].shape) for number in self.definition.tensors)

    def _reshaped(self, binding: Binding, shapes: Shapes) -> Binding:
        new = dict(zip(self.definition.tensors, shapes))
        return tuple(TensorType(value.dtype, new[k]) if k in new else value for k, value in enumerate(binding))

    def _everywhere(self) -> None:
        count = len(self.definition.tensors)
        shapes, mixed = samples.shape_cases(self.definition, self.choices), samples.mixed_dtypes(count, self.choices)
        alike = [(dtype,) * count for dtype in samples.DTYPES]
        tested = [number in self.conditions for number in self.definition.tensors]
        if any(tested):
            alike, mixed = [tuple(BOOL if t else d for t, d in zip(tested, case)) for case in alike], alike + mixed
        likely = [case for case in shapes if len(set(case)) == 1 and case[0] in ((2, 2), (3,), (2, 2, 2), (8, 8))]
        starts = itertools.chain(itertools.product(likely, alike + mixed), itertools.product(shapes, alike))
        lead = next((dtypes for case, dtypes in starts if self._bindings(dtypes, case, 1)), None)
        if lead is None:
            return
        typed = self._typed
        for case in shapes:
            typed += [case] * self._try_some(lead, case, 4)
        filled = [case for case in typed if min(map(math.prod, case)) > 0 and samples.elements(case) <= 4096] or typed
        roomy = [case for case in filled if min(map(math.prod, case)) > 1] or filled
        for case in roomy[:2] + roomy[len(roomy) // 2 :][:1]:
            self._try_some(lead, case, 80)
        for dtypes in alike:
            for case in dict.fromkeys([*roomy[:1], *self.choices.choices(roomy, k=2), *self.choices.choices(typed)]):
                self._try_some(dtypes, case, 10, points=16384)
        for dtypes in mixed:
            self._try_some(dtypes, self.choices.choice(roomy[:8]), 3, draws=1)
        if self.definition.constants:
            for dtypes in alike:
                self._try_some(dtypes, roomy[0], 2, draws=40 if dtypes == lead else 12)

    def _bindings(self, dtypes: DTypes, shapes: Shapes, draws: int) -> list[Binding]:
        """Some bindings at which the rule applies. A guard on a value may turn most of the draws down."""
        definition, found = self.definition, []
        is_fixed = len(definition.tensors) == len(definition.variables)
        drawn = (samples.random_binding(definition, dtypes, shapes, self.choices) for _ in range(40 * draws))
        seen: set[Binding] = set()
        misses = 0
        for binding in itertools.islice(drawn, 1 if is_fixed else None):
            if binding not in seen and definition.failed_guard(binding) is None:
                if self._instance(binding) is not None:
                    found.append(binding)
                elif (misses := misses + 1) > draws + 2:
                    break
            seen.add(binding)
            if len(found) == draws:
                break
        return found

    def _instance(self, binding: Binding) -> Instance | None:
        """None where the pattern is ill typed, or holds a constant in another dtype than the one that it binds."""
        if binding not in self._instances:
            instance = self.definition.instantiate(binding)
            self._instances[binding] = None
            if isinstance(instance, Instance):
                splats = [node for node in topological([instance.pattern]) if node.op == "splat"]
                literals = {Literal(node.dtype, node.attr) for node in splats}
                if all(binding[number] in literals for number in self.definition.constants):
                    self._instances[binding] = instance
        return self._instances[binding]

    def _try_some(self, dtypes: DTypes, shapes: Shapes, trials: int, draws: int = 2, points: int = 0) -> bool:
        bindings = self._bindings(dtypes, shapes, draws)
        for binding in bindings:
            self._try(binding, trials, points=0 if self.definition.constants else points)
        return bool(bindings)

    def _try(self, binding: Binding, trials: int, values: bool = True, points: int = 0) -> None:
        instance = None if self.definition.failed_guard(binding) else self._instance(binding)
        if instance is None:
            return
        pattern, replacement, params = instance.pattern, instance.replacement, list(instance.params.values())
        ones = [np.broadcast_to(param.dtype.type(1), param.shape) for param in params]
        if isinstance(replacement, Failure):
            if not replacement.is_unsupported and self._raises is None:
                reason = f"the pattern is well typed, but the replacement raises: {replacement}"
                self._raises = self._counterexample(binding, instance, ones, reason)
            return
        self.cases += 1
        if replacement.type != pattern.type:
            reason = f"the pattern gives {pattern.type}, and the replacement {replacement.type}"
            raise _Refuted(self._counterexample(binding, instance, ones, reason), binding)
        dtypes, flat = tuple(param.dtype for param in params), is_elementwise(pattern, replacement)
        if not pattern.type.size or not (values or flat):
            return
        comparison = Comparison(params, (pattern, replacement), self.standard, flat)
        if flat:
            self._try_points(binding, instance, comparison, points or trials * _POINTS_FOR_A_TRIAL)
            return
        self._is_exhausted[dtypes] = False
        for trial in range(0 if comparison.is_trivial else trials):
            inputs = samples.trial_arrays(
                params, trial, self.choices, self.rng, self.standard.over_reals, comparison.literals
            )
            if self._fails(instance, comparison, inputs):
                self._refute(binding, instance, comparison, inputs)

    def _try_points(self, binding: Binding, instance: Instance, comparison: Comparison, points: int) -> None:
        if self._points.get(comparison.key, 0) >= points:
            return
        dtypes = tuple(param.dtype for param in instance.params.values())
        combinations = math.prod(2 if dtype == BOOL else 1 << 8 * dtype.itemsize for dtype in dtypes)
        has_few_constants = all(binding[number].dtype == BOOL for number in self.definition.constants)
        exhausts = combinations <= _EXHAUSTIBLE and not self.standard.over_reals
        exhausts = exhausts and (has_few_constants or combinations <= points)
        self._points[comparison.key] = math.inf if exhausts else points
        self._is_exhausted[dtypes] = exhausts and not self.definition.constants
        if comparison.is_trivial:
            return
        for columns in self._columns(dtypes, comparison, points, exhausts):
            wrong = np.flatnonzero(comparison.compare(columns).wrong)
            if wrong.size:
                self._refute(binding, instance, comparison, [column[wrong[:1]] for column in columns])

    def _columns(self, dtypes: DTypes, comparison: Comparison, points: int, exhausts: bool) -> Iterator[list[Array]]:
        """Vectors of values for the variables of an elementwise rule. The plainest come first."""
        hard = [samples.edge_values(dtype, comparison.literals, self.standard.over_reals) for dtype in dtypes]
        if math.prod(map(len, hard)) <= 2 * points:
            yield _crossed(hard)
        else:
            yield [values[self.rng.integers(0, len(values), points)] for values in hard]
        if exhausts:
            yield _crossed([samples.every_value(dtype) for dtype in dtypes])
            return
        styles, count = ["whole", "moderate", "spread"] + ["any"] * (not self.standard.over_reals), points // 8
        pools = [
            np.concatenate([samples.random_values(dtype, count, style, self.rng) for style in styles])
            for dtype in dtypes
        ]
        # Then values of unlike styles together, among them hard ones and equal ones.
        blends = [
            self.rng.choice(np.concatenate([pool, np.resize(x, 2 * count)]), 4 * count) for pool, x in zip(pools, hard)
        ]
        for previous, blend in itertools.pairwise(blends):
            if previous.dtype == blend.dtype:
                np.copyto(blend, previous, where=self.rng.random(len(blend)) < 0.1)
        yield [np.concatenate(parts) for parts in zip(pools, blends)]

    def _fails(self, instance: Instance, comparison: Comparison, inputs: Sequence[Array]) -> bool:
        if not comparison.compare(inputs).wrong.any():
            return False
        checks = Program(tuple(instance.params.values()), instance.checks)
        return comparison.flat or not any(interpret(checks, *inputs))

    def _refute(self, binding: Binding, instance: Instance, comparison: Comparison, inputs: list[Array]) -> None:
        inputs = self._simplified(instance, comparison, inputs)
        outcome = comparison.compare(inputs)
        if comparison.flat:
            inputs = [np.broadcast_to(x[0], param.shape) for x, param in zip(inputs, instance.params.values())]
        raise _Refuted(self._counterexample(binding, instance, inputs, difference(outcome)), binding)

    def _simplified(self, instance: Instance, comparison: Comparison, inputs: list[Array]) -> list[Array]:
        """Put plain numbers wherever the rule still fails with them."""
        inputs, steps = [np.array(x) for x in inputs], 0
        for x in inputs:
            flat = x.reshape(-1)
            for where in [slice(None)] + [slice(k, k + 1) for k in range(min(x.size, _SHRINK_STEPS) * (x.size > 1))]:
                kept = flat[where].copy()
                for plain in (1, 0) if kind(x.dtype) == "b" or x.size > 1 else (1, 0, 2, 3):
                    if (steps := steps + 1) > _SHRINK_STEPS or (x.size > 4096 and steps > 4):
                        return inputs
                    flat[where] = plain
                    if self._fails(instance, comparison, inputs):
                        break
                    flat[where] = kept
        return inputs

    def _counterexample(self, binding: Binding, instance: Instance, arrays: list[Array], reason: str) -> Counterexample:
        definition, given = self.definition, dict(zip(instance.params, arrays))
        values = [given.get(k, value.value if type(value) is Literal else value) for k, value in enumerate(binding)]
        inputs = {variable.name: value for variable, value in zip(definition.variables, values)}
        reason = f"with {definition.describe(binding)}, {reason}"
        sides = [side for side in (instance.pattern, instance.replacement) if isinstance(side, Node)]
        is_small = sum(x.size for x in arrays) <= _LARGE
        results = interpret(Program(tuple(instance.params.values()), tuple(sides)), *arrays) if is_small else ()
        expected, got = (*results, None, None)[:2]
        return Counterexample(reason, inputs, expected, got, script(definition, instance, inputs, reason))

    def _verdict(self, counterexample: Counterexample | None) -> Verdict:
        groups: dict[bool, list[str]] = {True: [], False: []}
        mixes = dict.fromkeys(groups, 0)
        for dtypes, is_exhausted in self._is_exhausted.items():
            numbers = {d for d, k in zip(dtypes, self.definition.tensors) if k not in self.conditions or d != BOOL}
            if len(numbers) > 1:
                mixes[is_exhausted] += 1
            else:
                groups[is_exhausted].append(next(iter(numbers), BOOL).name)
        for is_exhausted, count in mixes.items():
            groups[is_exhausted] += [f"{count} mix{'es' * (count > 1)} of dtypes"] * bool(count)
        return Verdict(
            self.definition.name, counterexample, self.cases, groups[True], groups[False], str(self.standard)
        )


def _crossed(axes: Sequence[Array]) -> list[Array]:
    return [values[index.reshape(-1)] for values, index in zip(axes, np.indices([len(values) for values in axes]))]
