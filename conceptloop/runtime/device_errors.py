"""Telling trouble with the device from a fault of the model. It needs no torch, so anyone may import it.

PyTorch raises a plain `RuntimeError` for most of both, so the words decide.
"""

import re

_NO_MEMORY = re.compile(
    r"CUDA (error: )?out of memory|_STATUS_\w*ALLOC\w*_FAILED|DefaultCPUAllocator"
    r"|unable to find an engine"  # cuDNN, when no algorithm has room for its workspace
)
_BROKEN = re.compile(r"CUDA (driver )?error|cuDNN error|CU(BLAS|DNN|FFT|SOLVER)_|NVIDIA driver|C compiler")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error)))


def is_device_error(error: BaseException) -> bool:
    """Whether the device is full or broken. Code that blames a model for an error lets these pass."""
    if is_out_of_memory(error) or type(error).__name__ == "AcceleratorError":
        return True
    return isinstance(error, RuntimeError) and bool(_BROKEN.search(str(error)))
