"""The e-graph's language: tensors, and lazy elements over a loop domain.

Index maps (`at`, `domain`) and an op's type and attributes (`spec`) are interned integers. A rule cannot compute with
them. It reads the relations at the end of this file, which saturation fills for every load between iterations.
"""

# egglog reads only the signatures, and its overloads of `relation` leave out `egg_fn`.
# mypy: disable-error-code="empty-body,call-overload"
from __future__ import annotations

from egglog import Expr, StringLike, function, i64, i64Like, method, relation


class Tensor(Expr):
    """A whole array."""

    @method(egg_fn="Named")
    def __init__(self, name: i64Like) -> None: ...


class Element(Expr):
    """One value for each point of a domain, computed where it is used and never stored."""

    @method(egg_fn="NamedElement")
    def __init__(self, name: i64Like) -> None: ...


@function(egg_fn="Absent")
def Absent() -> Tensor:
    """Fills the operands that a pointwise op does not have."""


@function(egg_fn="Splat")
def Splat(spec: i64Like) -> Tensor: ...


@function(egg_fn="Iota")
def Iota(axis: i64Like, spec: i64Like) -> Tensor: ...


@function(egg_fn="Pointwise")
def Pointwise(op: StringLike, spec: i64Like, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`spec` is the result's type alone."""


@function(egg_fn="View")
def View(spec: i64Like, source: Tensor) -> Tensor:
    """A transpose, broadcast, reshape, reversal or general view."""


@function(egg_fn="Slice")
def Slice(spec: i64Like, source: Tensor) -> Tensor: ...


@function(egg_fn="Concat")
def Concat(spec: i64Like, first: Tensor, second: Tensor) -> Tensor: ...


@function(egg_fn="Reduce")
def Reduce(op: StringLike, spec: i64Like, source: Tensor) -> Tensor: ...


@function(egg_fn="Dot")
def Dot(spec: i64Like, left: Tensor, right: Tensor) -> Tensor: ...


@function(egg_fn="Take")
def Take(spec: i64Like, source: Tensor, positions: Tensor) -> Tensor: ...


@function(egg_fn="Update")
def Update(spec: i64Like, base: Tensor, value: Tensor) -> Tensor: ...


@function(egg_fn="Opaque")
def Opaque(spec: i64Like, operands: Tensor) -> Tensor:
    """Any other op. `operands` is a list of `Pair`s that ends in `Absent`."""


@function(egg_fn="Pair")
def Pair(first: Tensor, rest: Tensor) -> Tensor: ...


@function(egg_fn="Generic")
def Generic(body: Element) -> Tensor:
    """An element, stored at every point of its domain."""


@function(egg_fn="GenericUpdate")
def GenericUpdate(spec: i64Like, base: Tensor, body: Element) -> Tensor: ...


@function(egg_fn="Load")
def Load(source: Tensor, at: i64Like) -> Element:
    """A source of rank 0 takes any map, and uses only its domain."""


@function(egg_fn="Scalar")
def Scalar(spec: i64Like, domain: i64Like) -> Element: ...


@function(egg_fn="Position")
def Position(axis: i64Like, at: i64Like) -> Element: ...


@function(egg_fn="Apply")
def Apply(op: StringLike, spec: i64Like, domain: i64Like, a: Element, b: Element, c: Element) -> Element: ...


@function(egg_fn="Lookup")
def Lookup(source: Tensor, domain: i64Like, position: Element) -> Element: ...


@function(egg_fn="Fold")
def Fold(op: StringLike, domain: i64Like, body: Element) -> Element:
    """Reduces the axes that the domain of `body` has beyond this one."""


@function(egg_fn="Cat")
def Cat(domain: i64Like, first: Element, second: Element) -> Element: ...


# (tensor, map): the map is the tensor's identity.
whole = relation("whole", Tensor, i64, egg_fn="whole")
# (spec, at, k, map): the op's elements at `at` come from operand k, through the map.
reads = relation("reads", i64, i64, i64, i64, egg_fn="reads")
# (spec, at, first, second): the elements of a concat at `at` come from both operands, through these maps.
straddles = relation("straddles", i64, i64, i64, i64, egg_fn="straddles")
# (tensor, at): the tensor may be recomputed at this map. Rationing these keeps stencils from exploding.
opens = relation("opens", Tensor, i64, egg_fn="opens")
# (tensor, at, part, map): `at` reads a small part of the tensor many times, and the map reads the same from that part.
narrows = relation("narrows", Tensor, i64, Tensor, i64, egg_fn="narrows")

CONSTRUCTORS = (
    *(Tensor, Absent, Splat, Iota, Pointwise, View, Slice, Concat, Reduce, Dot, Take, Update, Opaque, Pair),
    *(Generic, GenericUpdate, Element, Load, Scalar, Position, Apply, Lookup, Fold, Cat),
)
RELATIONS = (whole, reads, straddles, opens, narrows)
