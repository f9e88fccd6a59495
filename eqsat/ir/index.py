"""Index arithmetic: sums of loop variables and of their digits, kept in one canonical form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from eqsat.ir.types import Extent


class Var(NamedTuple):
    """The loop variable of a domain's axis. It runs from 0 to `extent`, exclusive."""

    axis: int
    extent: Extent


class Digit(NamedTuple):
    """`of // divisor % extent`."""

    of: Index
    divisor: int
    extent: int


class Index(NamedTuple):
    """`offset` plus a sum of (atom, coefficient) terms."""

    offset: int = 0
    terms: tuple[tuple[Any, int], ...] = ()

    @property
    def bounds(self) -> tuple[Any, Any]:
        """The least and the greatest value, infinite where an extent is a symbol."""
        low = high = self.offset
        for atom, coefficient in self.terms:
            reach: Any = coefficient * (atom.extent - 1 if isinstance(atom.extent, int) else math.inf)
            if coefficient > 0:
                high += reach
            else:
                low += reach
        return low, high

    @property
    def var(self) -> Var | None:
        """The variable, if this is one variable and no more."""
        if self.offset == 0 and len(self.terms) == 1 and self.terms[0][1] == 1 and type(self.terms[0][0]) is Var:
            return self.terms[0][0]
        return None

    @property
    def depth(self) -> int:
        """How deeply digits nest: 0 for an affine index."""
        return max((1 + atom.of.depth for atom, _ in self.terms if type(atom) is Digit), default=0)

    @property
    def axes(self) -> frozenset[int]:
        found: set[int] = set()
        for atom, _ in self.terms:
            found.update((atom.axis,) if type(atom) is Var else atom.of.axes)
        return frozenset(found)

    def stride(self, axis: int) -> int | None:
        """The change for one step along an axis, or None if that is not constant."""
        stride = 0
        for atom, coefficient in self.terms:
            if type(atom) is Var:
                if atom.axis == axis:
                    stride = coefficient
            elif axis in atom.of.axes:
                return None
        return stride

    def shifted(self, by: int) -> Index:
        return Index(self.offset + by, self.terms)

    def substitute(self, values: Mapping[int, Index] | tuple[Index, ...]) -> Index:
        """Replace each variable by the index that `values` holds for its axis."""
        if len(self.terms) == 1 and self.terms[0][1] == 1 and type(self.terms[0][0]) is Var:
            value = values[self.terms[0][0].axis]
            return value.shifted(self.offset) if self.offset else value
        parts = [
            (values[atom.axis] if type(atom) is Var else digit(atom.of.substitute(values), *atom[1:]), coefficient)
            for atom, coefficient in self.terms
        ]
        return combine(parts, self.offset)

    def evaluate(self, values: Any) -> Any:
        """The value, given an integer or an integer array for each axis."""
        total = self.offset
        for atom, coefficient in self.terms:
            value = values[atom.axis] if type(atom) is Var else atom.of.evaluate(values) // atom.divisor % atom.extent
            total = total + value * coefficient
        return total

    def __str__(self) -> str:
        words = []
        for atom, coefficient in self.terms:
            name = f"i{atom.axis}" if type(atom) is Var else f"(({atom.of}) // {atom.divisor} % {atom.extent})"
            words.append(name if coefficient == 1 else f"{coefficient} * {name}")
        if self.offset or not words:
            words.append(str(self.offset))
        return " + ".join(words).replace("+ -", "- ")


def variable(axis: int, extent: Extent) -> Index:
    return Index() if extent == 1 else Index(0, ((Var(axis, extent), 1),))


def combine(parts: Iterable[tuple[Index, int]], offset: int = 0) -> Index:
    """The sum of indices, each times a factor."""
    terms: dict[Any, int] = {}
    has_digits = False
    for index, factor in parts:
        offset += index.offset * factor
        for atom, coefficient in index.terms:
            terms[atom] = terms.get(atom, 0) + coefficient * factor
            has_digits = has_digits or type(atom) is Digit
    kept = [term for term in terms.items() if term[1]]
    if not has_digits:
        return Index(offset, tuple(sorted(kept, key=lambda term: term[0].axis)))
    for low, coefficient in kept:
        for high, high_coefficient in kept:
            if (
                type(low) is type(high) is Digit
                and high_coefficient == coefficient * low.extent
                and high.divisor == low.divisor * low.extent
                and high.of == low.of
            ):
                rest = Index(offset, tuple(term for term in kept if term[0] not in (low, high)))
                return combine([(rest, 1), (digit(low.of, low.divisor, low.extent * high.extent), coefficient)])
    return Index(offset, tuple(sorted(kept, key=lambda term: (min(Index(0, (term,)).axes), repr(term[0])))))


def digit(index: Index, divisor: int, extent: int) -> Index:
    """`index // divisor % extent`, as simple as the ranges of its terms allow."""
    if extent <= 1:
        return Index()
    if (split := _divide(index, divisor)) is not None:
        quotient = split[0]
        if (wrapped := _divide(quotient, extent)) is not None:
            return wrapped[1]
        if quotient.var is None:
            index, divisor = quotient, 1
    return Index(0, ((Digit(index, divisor, extent), 1),))


def _divide(index: Index, divisor: int) -> tuple[Index, Index] | None:
    """The quotient and the remainder, if no carry passes between them."""
    if divisor == 1:
        return index, Index()
    low, high = index.bounds
    if math.isinf(high - low):
        return None
    if low // divisor == high // divisor:
        return Index(low // divisor), index.shifted(-(low // divisor) * divisor)
    above, below = [], []
    for atom, coefficient in index.terms:
        steps, left_over = divmod(divisor, abs(coefficient))
        if coefficient % divisor == 0:
            above.append((Index(0, ((atom, 1),)), coefficient // divisor))
        elif not left_over and atom.extent > steps and atom.extent % steps == 0:
            of, unit = (Index(0, ((atom, 1),)), 1) if type(atom) is Var else (atom.of, atom.divisor)
            above.append(
                (Index(0, ((Digit(of, unit * steps, atom.extent // steps), 1),)), coefficient // abs(coefficient))
            )
            below.append((Index(0, ((Digit(of, unit, steps), 1),)), coefficient))
        else:
            below.append((Index(0, ((atom, 1),)), coefficient))
    remainder = combine(below, index.offset)
    low, high = remainder.bounds
    if low // divisor != high // divisor:
        return None
    return combine(above, low // divisor), remainder.shifted(-(low // divisor) * divisor)
