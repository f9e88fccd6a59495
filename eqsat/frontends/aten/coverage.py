"""Which ATen ops eqsat lowers, and which PyTorch is asked to decompose first."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from eqsat.frontends.aten import elementwise, indexing, products, reductions, views, windows
from eqsat.frontends.aten.lowering import Lowering

# By the name of an op, or of one of its overloads.
LOWERINGS: dict[str, Lowering] = {
    name: lower
    for module in (elementwise, indexing, products, reductions, views, windows)
    for name, lower in module.LOWERINGS.items()
}

# PyTorch can decompose these too, although its table for core ATen leaves them whole.
_ALSO_DECOMPOSED = (  # noqa: SIM905
    "_adaptive_avg_pool2d addmv grid_sampler_2d upsample_nearest1d upsample_nearest2d upsample_nearest3d "
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d leaky_relu"
).split()


def lowering_of(target: Any) -> Lowering | None:
    if getattr(target, "namespace", None) != "aten":
        return None
    overload = target.__name__
    return LOWERINGS.get(overload) or LOWERINGS.get(overload.partition(".")[0])


def is_random(target: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in target.tags


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """An op with a lowering stays whole, which traces faster. So does a random one, to draw what eager mode draws."""
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED])
    return {target: rule for target, rule in table.items() if not lowering_of(target) and not is_random(target)}
