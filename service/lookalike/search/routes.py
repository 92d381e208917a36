"""The engines on offer and what each needs. Each is imported only when it is first built."""

import ctypes
import re
import sys
from functools import partial
from importlib.util import find_spec

from lookalike.errors import DeviceError
from lookalike.search.engine import Engine, Route
from lookalike.search.space import Space

_INSTALL = "install Lookalike's `gpu` extra (in a checkout: pip install '.[gpu]')"
_INSTALL_FOR_CUDA_12 = (
    "install a CUDA 12 build: pip install torch==2.10.0, make run CUDA=12 or, for the image, "
    "--build-arg CUDA=12"
)
_MIN_DRIVERS = {12: 525, 13: 580}  # By CUDA's major version.
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|NOT_INITIALIZED when calling `cublasCreate")


def on_cpu(engine: str) -> Route:
    if engine == "torch":
        if not find_spec("torch"):
            raise DeviceError(f"engine 'torch' needs torch; {_INSTALL}.")
        return Route(engine, "cpu", partial(_torch, device="cpu"))
    return Route(engine, "cpu", _faiss if engine == "faiss" else _simd)


def on_cuda() -> list[Route]:
    """Best first."""
    return [Route("torch", "cuda", _fused), Route("torch", "cuda", partial(_torch, device="cuda"))]


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None without a driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10


def missing_for_cuda() -> str | None:
    """What keeps the GPU out of use. Without a driver, this spares the seconds of loading torch."""
    if (driver := driver_version()) is None:
        return "No NVIDIA driver was found; install one or, in a container, pass the GPU through."
    try:
        import torch
    except (ImportError, OSError) as error:
        return f"An NVIDIA driver is present, but torch does not load ({error}); {_INSTALL}."
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build of torch."
    if 0 < driver[0] < (major := int(torch.version.cuda.split(".")[0])):
        needed = f"driver {_MIN_DRIVERS[major]} or later" if major in _MIN_DRIVERS else "its driver"
        return (
            f"torch {torch.__version__} is built for CUDA {torch.version.cuda} and needs {needed}, "
            f"but this driver supports CUDA {driver[0]}.{driver[1]}; update the driver"
            f"{f', or {_INSTALL_FOR_CUDA_12}' if driver[0] == 12 else ''}."
        )
    if not torch.cuda.is_available():
        return "torch sees no CUDA device; check nvidia-smi and CUDA_VISIBLE_DEVICES."
    return None


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's allocator has an exception for it. cuBLAS, pinned memory and Triton's loading
    of a module raise a RuntimeError with CUDA's words."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def release_device_memory() -> None:
    from lookalike.search.gpu import device_memory

    device_memory.release()


def explain(route: Route, error: Exception) -> str:
    """Why a GPU route was given up, and the remedy."""
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    what = "The Triton kernel" if route.build is _fused else "Plain torch on the GPU"
    if is_out_of_memory(error):
        return f"{what} ran out of device memory and will be tried again in a minute."
    if isinstance(error, DeviceError):
        return f"{what} is not in use ({error}); try another release of torch."
    if route.build is _fused:
        return (
            f"{what} is not in use ({cause}); it needs triton, a C compiler and Python's headers."
        )
    return f"{what} is not in use ({cause}); check the driver and the torch build."


def _simd(space: Space) -> Engine:
    from lookalike.search.cpu.simd import SimdEngine

    return SimdEngine(space)


def _faiss(space: Space) -> Engine:
    from lookalike.search.cpu.faiss_flat import FaissEngine

    return FaissEngine(space)


def _torch(space: Space, device: str) -> Engine:
    from lookalike.search.gpu.plain import TorchEngine

    return TorchEngine(space, device)


def _fused(space: Space) -> Engine:
    from lookalike.search.gpu.fused import FusedEngine

    return FusedEngine(space, "cuda")
