"""The GPU kernels on a machine without a GPU: interpreted, and compiled for real cards."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402
from triton.runtime.jit import MockTensor, mangle_type  # noqa: E402

from lookalike.search.gpu import kernels, ranking  # noqa: E402
from lookalike.search.gpu.compiling import LANES, POINTERS, Shape  # noqa: E402
from lookalike.search.metric import Norm  # noqa: E402

SHARED_MEMORY = 99 * 1024  # The least that a card of compute capability 8 or later gives a block.


def compile_for(capability, kernel, options):
    constants = {name: value for name, value in options.items() if name.isupper()}
    launch = {name: value for name, value in options.items() if name.islower()}
    names = kernel.arg_names
    types = {name: mangle_type(MockTensor(dtype)) for name, dtype in POINTERS.items()}
    signature = {n: "constexpr" if n in constants else types.get(n, "i32") for n in names}
    aligned = [i for i, name in enumerate(names) if name in POINTERS or name == "stride"]
    source = ASTSource(
        kernel, signature, constants, {(i,): [["tt.divisibility", 16]] for i in aligned}
    )
    return triton.compile(source, GPUTarget("cuda", capability, 32), launch)


def spilled_bytes(compiled, file):
    """Per thread: what did not fit its registers, and lives in slow memory."""
    file.write_bytes(compiled.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file]
    return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


@pytest.mark.skipif(
    triton.__version__.startswith("3.6"), reason="its interpreter needs an older NumPy"
)
def test_the_contract_holds_under_the_interpreter():
    """In a process of its own, as Triton reads the variable when it defines a kernel."""
    here = Path(__file__).parent
    names = ("test_contract.py", "test_device_memory.py", "test_kernels.py", "test_ranking.py")
    names += ("../test_devices.py",)
    files = [str(here / name) for name in names]
    silent = "-Wignore::RuntimeWarning:triton.runtime.interpreter"  # As a card is, on overflow.
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", silent, *files],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-3000:]


def assert_fits(capability, shape, functions, file):
    for function in functions:
        compiled = compile_for(capability, function, shape.options()[function])
        assert spilled_bytes(compiled, file) <= 512
        assert compiled.metadata.shared <= SHARED_MEMORY
        assert "tcgen05.mma" not in compiled.asm["ptx"]  # Chains of which Triton miscompiles.


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("width", [4, 32, 64, 128, 132])  # One for each way of tiling.
def test_every_tiling_compiles_and_fits(capability, width, tmp_path):
    shape = Shape(width, Norm.L2, capability // 10)
    shapes = [shape, replace(shape, shared=False), replace(shape, few=True, shared=capability > 80)]
    if width in (4, 132):  # Manhattan distance has one tiling.
        shapes.append(replace(shape, norm=Norm.L1, shared=width == 4))
    for each in shapes:
        assert_fits(capability, each, [kernels.group_minima, kernels.score_groups], tmp_path / "k")


@pytest.mark.parametrize(("capability", "lanes"), [(80, LANES[1]), (90, LANES[0])])
def test_the_selection_compiles_and_fits(capability, lanes, tmp_path):
    shape = Shape(16, Norm.L2, capability // 10, lanes=lanes)
    assert_fits(capability, shape, [kernels.pick_groups, kernels.pick_rows], tmp_path / "k")


@pytest.mark.parametrize("capability", [100, 120])
def test_blackwell_takes_no_instruction_that_triton_miscompiles(capability, tmp_path):
    shape = Shape(16, Norm.L2, capability // 10)
    assert_fits(capability, shape, [kernels.group_minima], tmp_path / "k")


@pytest.mark.parametrize("capability", [80, 90])
def test_distances_compile_to_ieee_operations_alone(capability):
    """The interpreter would not show a fused multiply-add or an approximate root."""
    ptx = compile_for(capability, ranking.measure, ranking.OPTIONS).asm["ptx"]
    arithmetic = re.findall(r"\b((?:add|sub|mul|fma|mad|div|rcp|r?sqrt)[.\w]*\.f\d+)", ptx)
    assert set(arithmetic) == {"add.rn.f64", "sub.rn.f64", "mul.rn.f64", "sqrt.rn.f64"}


def test_no_integer_but_the_stride_selects_a_compiled_kernel():
    """So appended rows recompile nothing, and a compiled kernel may be launched directly."""
    for kernel, options in Shape(16, Norm.L2, 9).options().items():
        assert [name for name in options if name.isupper()] == [
            each.name for each in kernel.params if each.is_constexpr
        ]
        specialised = {p.name for p in kernel.params if not (p.is_constexpr or p.do_not_specialize)}
        assert specialised - set(POINTERS) == {"stride"}
