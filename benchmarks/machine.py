"""What the benchmarks run on, and how to hold every library to one instruction set."""

import platform
import re
from pathlib import Path

import llvmlite.binding as llvm

from lookalike.runtime import threads

_AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2,+avx,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def has_avx512():
    return bool(llvm.get_host_cpu_features().get("avx512bw"))


def environment(avx2):
    """FAISS ships an old OpenBLAS, which takes a new CPU for an ancient one unless it is told."""
    if avx2:
        return _AVX2
    if has_avx512():
        return {"OPENBLAS_CORETYPE": "SkylakeX"}
    return {"OPENBLAS_CORETYPE": "Haswell"} if llvm.get_host_cpu_features().get("avx2") else {}


def describe(avx2):
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    vectors = "AVX2" if llvm.get_host_cpu_features().get("avx2") else platform.machine()
    if has_avx512():
        vectors = "held to AVX2" if avx2 else "AVX-512"
    name = model[1] if model else platform.processor()
    return f"{threads.count()} cores of {name} ({llvm.get_host_cpu_name()}), {vectors}."
