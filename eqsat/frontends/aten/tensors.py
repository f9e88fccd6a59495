"""PyTorch's dtypes and memory layouts, and tensors as NumPy arrays over the same memory."""

import types
from typing import Any

import numpy as np
import torch

from eqsat.ir.types import BF16, NATIVE_DTYPES, TensorType

DTYPES = {getattr(torch, dtype.name): dtype for dtype in NATIVE_DTYPES}


def type_of(tensor: Any) -> TensorType:
    return TensorType(DTYPES[tensor.dtype], tuple(tensor.shape))


def memory_order(tensor: Any) -> list[int]:
    """The axes, from the longest stride to the shortest."""
    axes, strides = range(tensor.ndim), tensor.stride()
    return list(axes) if tensor.is_contiguous() else sorted(axes, key=lambda axis: -strides[axis])


def inverse(permutation: list[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)


def is_dense(tensor: Any) -> bool:
    """Whether the elements fill one run of memory, in any order of the axes."""
    step = 1
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape)):
        if extent != 1 and stride != step:
            return 0 in tensor.shape
        step *= extent
    return True


def may_overlap(tensor: Any) -> bool:
    """Whether two elements may have one address."""
    reach = 0
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape)):
        if extent > 1 and stride <= reach:
            return True
        reach += stride * (extent - 1)
    return False


def borrowed(tensor: Any, owner: Any = None) -> np.ndarray:
    """An array over a tensor's memory, which keeps only `owner` alive.

    `Tensor.numpy` would do, but it lacks bfloat16, and it forbids resizing the tensor ever after.
    """
    dtype, shape = type_of(tensor)
    if not tensor.data_ptr():  # it is empty, or one of autograd's zeros that have no memory
        return np.zeros(shape, dtype)
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": f"|V{dtype.itemsize}",
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


def as_tensor(array: np.ndarray) -> Any:
    """A tensor that shares an array's memory and keeps it alive."""
    if not array.flags.writeable:  # PyTorch has no read-only tensors, and warns
        interface = array.view(f"V{array.itemsize}").__array_interface__
        interface["data"] = interface["data"][0], False
        array = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=array)).view(array.dtype)
    if array.dtype == BF16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
