"""The GPU kernels on a machine without a GPU: interpreted, and compiled for real cards."""

import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

from lookalike.search.gpu import ranking  # noqa: E402
from lookalike.search.gpu.fused import LANES, Shape  # noqa: E402
from lookalike.search.metric import Norm  # noqa: E402

POINTERS = {
    **dict.fromkeys(["rows", "queries", "tiles", "scores"], "*fp32"),
    **dict.fromkeys(["groups", "found", "candidates"], "*i32"),
    **dict.fromkeys(["originals", "points", "factors", "distances"], "*fp64"),
    "scale_ids": "*i64",
}
SHARED_MEMORY = 99 * 1024  # The least that a card of compute capability 8 or later gives a block.


def compile_for(capability, kernel, options):
    constants = {name: value for name, value in options.items() if name.isupper()}
    launch = {name: value for name, value in options.items() if name.islower()}
    names = kernel.arg_names
    signature = {n: "constexpr" if n in constants else POINTERS.get(n, "i32") for n in names}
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


def test_the_contract_holds_under_the_interpreter():
    """In a process of its own, as Triton reads the variable when it defines a kernel."""
    here = Path(__file__).parent
    names = ("test_contract.py", "test_device_memory.py", "test_ranking.py", "../test_devices.py")
    files = [str(here / name) for name in names]
    silent = "-Wignore::RuntimeWarning:triton.runtime.interpreter"  # As a card is, on overflow.
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", silent, *files],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-3000:]


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("width", [4, 32, 64, 128, 132])  # One for each way of tiling.
def test_every_variant_compiles_and_fits(capability, width, tmp_path):
    for norm, (few, lanes) in product(Norm, zip([False, True], LANES, strict=True)):
        for kernel, options in Shape(width, norm, few, lanes).options().items():
            compiled = compile_for(capability, kernel, options)
            assert spilled_bytes(compiled, tmp_path / "kernel.cubin") <= 512
            assert compiled.metadata.shared <= SHARED_MEMORY


@pytest.mark.parametrize("capability", [80, 90])
def test_distances_compile_to_ieee_operations_alone(capability):
    """The interpreter would not show a fused multiply-add or an approximate root."""
    ptx = compile_for(capability, ranking.measure, ranking.OPTIONS).asm["ptx"]
    arithmetic = re.findall(r"\b((?:add|sub|mul|fma|mad|div|rcp|r?sqrt)[.\w]*\.f\d+)", ptx)
    assert set(arithmetic) == {"add.rn.f64", "sub.rn.f64", "mul.rn.f64", "sqrt.rn.f64"}


def test_no_integer_but_the_stride_selects_a_compiled_kernel():
    """So appended rows recompile nothing, and a compiled kernel may be launched directly."""
    for kernel, options in Shape(16, Norm.L2, False, LANES[0]).options().items():
        assert [name for name in options if name.isupper()] == [
            each.name for each in kernel.params if each.is_constexpr
        ]
        specialised = {p.name for p in kernel.params if not (p.is_constexpr or p.do_not_specialize)}
        assert specialised - set(POINTERS) == {"stride"}
