"""Which dynamic extents of a function are equal."""

from collections.abc import Hashable

from eqsat.errors import ProgramError
from eqsat.ir.types import Extent, Symbol


class Extents:
    """Each `?` starts as a symbol of its own, and an op that needs two extents to be equal joins them.

    Nodes that were built before a join still carry the old symbols, so a function is read until nothing is joined.
    """

    def __init__(self) -> None:
        self._symbols: dict[Hashable, Symbol] = {}
        self._equals: dict[Symbol, Extent] = {}
        self._bound: dict[Symbol, int] = {}
        self.changed = False

    def restart(self) -> None:
        self._bound, self.changed = {}, False

    def introduce(self, place: Hashable) -> tuple[Extent, bool]:
        """The extent of the `?` at some place in the function, and whether this is the first place to have it."""
        extent = self.find(self._symbols.setdefault(place, Symbol(f"s{len(self._symbols)}")))
        is_first = isinstance(extent, Symbol) and extent not in self._bound
        if is_first:
            self._bound[extent] = len(self._bound)
        return extent, is_first

    def find(self, extent: Extent) -> Extent:
        chain = []
        while extent in self._equals:
            chain.append(extent)
            extent = self._equals[extent]
        self._equals.update(dict.fromkeys(chain, extent))
        return extent

    def join(self, left: Extent, right: Extent) -> Extent:
        """The one extent for both: an integer if either is, and otherwise the symbol that is bound first."""
        kept, dropped = sorted((self.find(left), self.find(right)), key=lambda extent: self._bound.get(extent, -1))
        if kept != dropped:
            if not isinstance(dropped, Symbol):
                raise ProgramError(f"the extents {kept} and {dropped} must be equal")
            self._equals[dropped], self.changed = kept, True
        return kept
