"""An op that eqsat lacks, as an opaque call that PyTorch runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.fx.node import map_aggregate

from eqsat.frontends.aten.tensors import as_tensor, borrowed
from eqsat.frontends.aten.threads import rest_pytorch_threads

_SERIAL_ELEMENTS = (
    1 << 15
)  # ATen's grain size: below it few ops start threads, and resting them costs more than it saves


@dataclass(frozen=True)
class Operand:
    """Stands for a tensor among the arguments. Its array has the axes in the order of eager mode's memory."""

    number: int
    permutation: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TorchCall:
    target: Any
    args: Any
    kwargs: Any
    wanted: tuple[int, ...]  # the results that the program reads

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        def filled_in(value: Any) -> Any:
            return as_tensor(arrays[value.number].transpose(value.permutation)) if type(value) is Operand else value

        given = self.target(*map_aggregate(self.args, filled_in), **map_aggregate(self.kwargs, filled_in))
        results = [given[k] if isinstance(given, tuple | list) else given for k in self.wanted]
        outputs = [borrowed(tensor, tensor) for tensor in results]
        if any(array.size >= _SERIAL_ELEMENTS for array in (*arrays, *outputs)):
            rest_pytorch_threads()
        # A result may be a view of an operand, whose memory is not its to keep.
        return [y.copy() if any(np.may_share_memory(x, y) for x in arrays) else y for y in outputs]
