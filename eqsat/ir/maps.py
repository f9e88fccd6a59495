"""Index maps: which element of a source tensor each point of a loop domain reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from eqsat.ir.index import Digit, Index, Var, combine, digit, variable
from eqsat.ir.types import Shape, is_static, nominal, row_major


class IndexMap(NamedTuple):
    """One index for each axis of the source, over the variables of `domain`."""

    domain: Shape
    indices: tuple[Index, ...]

    def through(self, view: IndexMap) -> IndexMap:
        """The map into a view's source, where this one maps into the view."""
        return IndexMap(self.domain, tuple(index.substitute(self.indices) for index in view.indices))

    def flat(self, strides: Sequence[int]) -> Index:
        return combine(zip(self.indices, strides))

    @property
    def footprint(self) -> int:
        """An upper bound on the number of distinct elements read."""
        axes = frozenset().union(*(index.axes for index in self.indices))
        points = math.prod(extent for axis, extent in enumerate(nominal(self.domain)) if axis in axes)
        if not is_static(self.domain) or not points:
            return points
        spans = (min(high - low + 1, math.prod(atom.extent for atom, _ in index.terms))
                 for index in self.indices for low, high in [index.bounds])  # fmt: skip
        return min(points, math.prod(spans))

    @property
    def repeats(self) -> bool:
        """Whether several points read the same element."""
        return self.footprint < math.prod(nominal(self.domain))

    def is_contiguous(self, source: Shape) -> bool:
        """Whether it reads one unbroken run of a dense source, in order."""
        if not is_static(self.domain + source):
            return False
        return self.flat(row_major(source)).terms == identity(self.domain).flat(row_major(self.domain)).terms

    def box(self) -> tuple[tuple[int, int], ...] | None:
        """The (start, stop) on each source axis, if the map is a slice with unit steps that may drop unit axes."""
        moving = [index.terms for index in self.indices if index.terms]
        if not is_static(self.domain) or moving != [i.terms for i in identity(self.domain).indices if i.terms]:
            return None
        return tuple((index.offset, index.bounds[1] + 1) for index in self.indices)

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.indices))}]"


def identity(shape: Shape) -> IndexMap:
    return IndexMap(shape, tuple(variable(axis, extent) for axis, extent in enumerate(shape)))


def broadcasting(source: Shape, shape: Shape, axes: Sequence[int]) -> IndexMap:
    """Axis k of the source becomes axis `axes[k]` of `shape`, stretched if its extent is 1."""
    return IndexMap(shape, tuple(Index() if n == 1 else variable(axis, shape[axis]) for n, axis in zip(source, axes)))


def transposing(source: Shape, permutation: Sequence[int]) -> IndexMap:
    inverse = [permutation.index(axis) for axis in range(len(source))]
    return broadcasting(source, tuple(source[axis] for axis in permutation), inverse)


def slicing(starts: Sequence[int], steps: Sequence[int], sizes: Shape, dropped: Sequence[int] = ()) -> IndexMap:
    kept = [axis for axis in range(len(sizes)) if axis not in dropped]
    indices = (
        Index(start) if axis in dropped else combine([(variable(kept.index(axis), size), step)], start)
        for axis, (start, step, size) in enumerate(zip(starts, steps, sizes))
    )
    return IndexMap(tuple(sizes[axis] for axis in kept), tuple(indices))


def reshaping(source: Shape, shape: Shape) -> IndexMap | None:
    """None where a symbolic extent is split or merged."""
    if [n for n in source if n != 1] == [n for n in shape if n != 1]:
        moving = (index for index in identity(shape).indices if index.terms)
        return IndexMap(shape, tuple(Index() if n == 1 else next(moving) for n in source))
    if not is_static(source + shape):
        return None
    if 0 in source:
        return IndexMap(shape, (Index(),) * len(source))
    position = identity(shape).flat(row_major(shape))
    return IndexMap(shape, tuple(digit(position, stride, n) for n, stride in zip(source, row_major(source))))


def restricted(domain: Shape, axis: int, start: int, stop: int) -> IndexMap:
    """The part of a domain from `start` to `stop` on one axis."""
    part = identity(domain[:axis] + (stop - start,) + domain[axis + 1 :])
    return IndexMap(part.domain, tuple(i.shifted(start) if k == axis else i for k, i in enumerate(part.indices)))


def digit_boundaries(indices: Sequence[Index]) -> dict[Var, list[int]]:
    """For each variable that is read by digits, the divisors at which to split its loop so that it no longer is."""
    wanted: dict[Var, set[int]] = {}
    for index in indices:
        for atom, _ in index.terms:
            if type(atom) is Digit and (var := atom.of.var) is not None:
                wanted.setdefault(var, set()).update((atom.divisor, atom.divisor * atom.extent))
    boundaries: dict[Var, list[int]] = {}
    for var, divisors in wanted.items():
        chain = [1]
        for divisor in sorted(divisors):
            if chain[-1] < divisor < var.extent and divisor % chain[-1] == 0 and var.extent % divisor == 0:
                chain.append(divisor)
        if len(chain) > 1:
            boundaries[var] = chain
    return boundaries
