"""The groups of axes that `tensor.collapse_shape` and `tensor.expand_shape` take."""

from eqsat.ir.types import Extent, Shape, Symbol


def reassociation(fine: Shape, coarse: Shape) -> list[list[int]] | None:
    """For each axis of `coarse`, the axes of `fine` that make it up. None if there is no such grouping."""
    groups: list[list[int]] = []
    axis = 0
    for extent in coarse:
        group: list[int] = []
        product: Extent = 1
        while axis < len(fine) and (not group or product != extent):
            if fine[axis] != 1:
                if product != 1 and (isinstance(product, Symbol) or isinstance(fine[axis], Symbol)):
                    return None
                product = fine[axis] if product == 1 else product * fine[axis]
            group.append(axis)
            axis += 1
        if not group or product != extent:
            return None
        groups.append(group)
    if any(extent != 1 for extent in fine[axis:]):
        return None
    if groups:
        groups[-1] += range(axis, len(fine))
    return groups
