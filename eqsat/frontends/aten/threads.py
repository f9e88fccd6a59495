"""Keeps PyTorch's idle threads off the cores while eqsat's kernels run."""

import ctypes

import torch

_SOFT_PAUSE = 1
_pause = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)


def rest_pytorch_threads() -> None:
    """OpenMP's workers spin for milliseconds after a parallel op. They come back by themselves for the next one."""
    if _pause:
        _pause(_SOFT_PAUSE)
