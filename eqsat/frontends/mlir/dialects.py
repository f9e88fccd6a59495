"""The lowering of every op that eqsat knows, by the op's name."""

from eqsat.frontends.mlir import (
    arith,
    chlo,
    contractions,
    control,
    indexing,
    library,
    linalg,
    reductions,
    stablehlo,
    tensor,
    windows,
)
from eqsat.frontends.mlir.reader import Lowering

LOWERINGS: dict[str, Lowering] = {
    name: lowering
    for topic in (arith, chlo, contractions, control, indexing, library, linalg, reductions, stablehlo, tensor, windows)
    for name, lowering in topic.LOWERINGS.items()
}
