"""`pointwise`: each elementwise op becomes a generic that loads its operands where it stands."""

from collections.abc import Iterator
from typing import Any

from egglog import String, eq, i64, rule, union

from eqsat.egraph.language import Apply, Generic, Load, Pointwise, Tensor, whole
from eqsat.egraph.rules import egglog_rule


@egglog_rule(on_elements=True, removes="pointwise")
def lower_pointwise(t: Tensor, op: String, spec: i64, a: Tensor, b: Tensor, c: Tensor, at: i64) -> Iterator[Any]:
    """op(a, b) = generic(op(a[i], b[i]))"""
    yield rule(eq(t).to(Pointwise(op, spec, a, b, c)), whole(t, at)).then(
        union(t).with_(Generic(Apply(op, spec, at, Load(a, at), Load(b, at), Load(c, at))))
    )


RULES = (lower_pointwise,)
