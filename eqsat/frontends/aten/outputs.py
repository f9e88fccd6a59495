"""How each output of a graph is made from a call's inputs and the program's results, with eager mode's strides."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eqsat.frontends.aten.tensors import as_tensor, may_overlap


class Literal(NamedTuple):
    value: Any

    def __call__(self, inputs: Sequence[Any], results: list[Any]) -> Any:
        return self.value


class Passed(NamedTuple):
    place: int

    def __call__(self, inputs: Sequence[Any], results: list[Any]) -> Any:
        return inputs[self.place]


class Computed(NamedTuple):
    """A result, whose axes are in the order of memory. It replaces its array, so that it is made once."""

    number: int
    permutation: tuple[int, ...]
    strides: tuple[int, ...] | None  # if it is not dense

    def __call__(self, inputs: Sequence[Any], results: list[Any]) -> Any:
        if isinstance(value := results[self.number], np.ndarray):
            value = as_tensor(value.transpose(self.permutation))
            if self.strides is not None:
                spaced = value.new_empty_strided(value.shape, self.strides)
                value = value if may_overlap(spaced) else spaced.copy_(value)
            results[self.number] = value
        return value


class Placed(NamedTuple):
    """A tensor in another's memory. Autograd does not see a view: AOTAutograd tells it of those itself."""

    base: Passed | Computed
    dtype: Any
    byte_offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __call__(self, inputs: Sequence[Any], results: list[Any]) -> Any:
        base = self.base(inputs, results)
        offset = (base.storage_offset() * base.itemsize + self.byte_offset) // self.dtype.itemsize
        return base.new_empty(0, dtype=self.dtype).set_(base.untyped_storage(), offset, self.shape, self.strides)


Output: TypeAlias = Literal | Passed | Computed | Placed
