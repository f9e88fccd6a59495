"""Sliding windows, as a view of the padded operand, and convolutions over them."""

from collections.abc import Sequence
from typing import NamedTuple

from eqsat.frontends.terms import reshaped, transposed
from eqsat.ir import build, maps
from eqsat.ir.index import Index, combine
from eqsat.ir.maps import IndexMap
from eqsat.ir.nodes import Node
from eqsat.ir.unfuse import spelled_view


class Window(NamedTuple):
    """How a window slides along one axis."""

    size: int = 1
    stride: int = 1
    base_dilation: int = 1
    dilation: int = 1
    low: int = 0
    high: int = 0

    def count(self, extent: int) -> int:
        """The number of windows along an axis."""
        padded = max(extent - 1, 0) * (self.base_dilation - 1) + extent + self.low + self.high
        span = self.size and (self.size - 1) * self.dilation + 1
        return 0 if padded <= 0 or span > padded else (padded - span) // self.stride + 1

    def position(self, window: Index, offset: Index) -> Index:
        return combine([(window, self.stride), (offset, self.dilation)])


def _padded(x: Node, fill: Node, windows: Sequence[Window]) -> Node:
    widths = [(window.low, window.high, window.base_dilation - 1) for window in windows]
    return build.pad(x, fill, widths) if any(map(any, widths)) else x


def slid(x: Node, fill: Node, windows: Sequence[Window]) -> Node:
    """An axis for the windows along each axis of `x`, and then one for each side of the window that is not 1."""
    sides = [axis for axis, window in enumerate(windows) if window.size != 1]
    domain = (*(window.count(n) for window, n in zip(windows, x.shape)), *(windows[axis].size for axis in sides))
    if 0 in domain:
        return build.splat(0, x.dtype, domain)
    loops = maps.identity(domain).indices
    offsets = dict(zip(sides, loops[x.rank :]))
    indices = tuple(window.position(loops[axis], offsets.get(axis, Index())) for axis, window in enumerate(windows))
    return spelled_view(_padded(x, fill, windows), IndexMap(domain, indices))


def convolved(
    x: Node,
    kernel: Node,
    layouts: Sequence[Sequence[str]],
    sliding: Sequence[Window],
    feature_groups: int = 1,
    batch_groups: int = 1,
) -> Node:
    """A convolution as a contraction with the windows.

    `layouts` give a role to each axis of `x`, the kernel and the result: "b" for the batch, "f" for the features,
    "i" and "o" for the kernel's input and output features, and a digit for each of `sliding`.
    """
    x_roles, kernel_roles, result_roles = layouts
    windows = {str(k): window for k, window in enumerate(sliding)}
    x_extents, kernel_extents = dict(zip(x_roles, x.shape)), dict(zip(kernel_roles, kernel.shape))
    groups = feature_groups * batch_groups
    extents = {"b": x_extents["b"] // batch_groups} | {role: windows[role].count(x_extents[role]) for role in windows}
    shape = tuple(kernel_extents["o"] if role == "f" else extents[role] for role in result_roles)
    if 0 in (*shape, *x.shape, *kernel.shape):
        return build.splat(0, x.dtype, shape)

    # The product's axes: the group (g), the result's batch and spatial axes, and the group's output features (o).
    group = ["g"] * (groups > 1)
    free = [role for role in result_roles if role != "f"]
    summed = [f"k{role}" for role in kernel_roles if role != "o"]
    extents |= {"g": groups} | {f"k{role}": n for role, n in kernel_extents.items()}
    loops = maps.identity(tuple(extents[role] for role in (*group, *free, *summed)))
    at = {"g": Index()} | dict(zip((*group, *free, *summed), loops.indices))
    reads = {role: window.position(at[role], at[f"k{role}"]) for role, window in windows.items()}
    reads["b"] = combine([(at["g"], extents["b"] * (batch_groups > 1)), (at["b"], 1)])
    reads["f"] = combine([(at["g"], extents["ki"] * (feature_groups > 1)), (at["ki"], 1)])
    x = _padded(x, build.splat(0, x.dtype), [windows.get(role, Window()) for role in x_roles])
    patches = spelled_view(x, IndexMap(loops.domain, tuple(reads[role] for role in x_roles)))

    out = kernel_roles.index("o")
    split = (groups, kernel.shape[out] // groups)[groups == 1 :]
    weights = reshaped(kernel, kernel.shape[:out] + split + kernel.shape[out + 1 :])
    weights_summed = tuple(axis for axis in range(weights.rank) if not out <= axis < out + len(split))
    patches_summed = tuple(range(patches.rank - len(summed), patches.rank))
    product = build.dot(
        patches, weights, build.DotAxes((0,) * len(group), (out,) * len(group), patches_summed, weights_summed)
    )
    wanted = [part for role in result_roles for part in ([*group, "o"] if role == "f" else [role])]
    ordered = transposed(product, [[*group, *free, "o"].index(role) for role in wanted])
    return reshaped(ordered, shape)
