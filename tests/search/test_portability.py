"""The vector kernel on processors other than this one, and search without the web stack."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from numba import njit

from lookalike.search.cpu import tile

ROOT = Path(__file__).parents[2]


def run(program, **variables):
    path = os.pathsep.join([str(ROOT / "service"), str(ROOT)])
    environment = {**os.environ, "PYTHONPATH": path, **variables}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done.stdout.decode().strip()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 instruction sets")
@pytest.mark.parametrize(("features", "lanes"), [("+sse2", "4"), ("+avx2,+avx,+fma", "8")])
def test_narrower_vectors_give_the_same_neighbors(features, lanes):
    if lanes == "8" and not llvm.get_host_cpu_features().get("avx2"):
        pytest.skip("needs AVX2")
    program = (
        "from lookalike.search import Backend; from lookalike.search.cpu import scan, vectors\n"
        "scan._MIN_VALUES_FOR_INTEGERS = 0\n"
        "Backend('simd').start()\n"  # Compares the engine with the float64 scan.
        "print(vectors.LANES)"
    )
    assert run(program, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=features) == lanes


def test_the_tile_compiles_to_arms_vector_instructions():
    def score(values, records, tiles, width):
        return tile.score_tile(
            records, 0, records, tiles, 0, width, 8, tile.PRODUCTS, 1.0, values, 9
        )

    compiled = njit("int64(float32[::1], float32[:, ::1], int32[:, ::1], int64)", _nrt=False)(score)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    module = llvm.parse_assembly(compiled.inspect_llvm(compiled.signatures[0]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert "fmla" in machine.emit_assembly(module)


def test_a_cpu_search_imports_neither_other_engines_nor_the_web_stack():
    program = (
        "import sys; from lookalike.search import Backend\n"
        "Backend(device='cpu').start()\n"
        "print({'torch', 'faiss', 'fastapi', 'pydantic', 'polars'} & set(sys.modules))"
    )
    assert run(program) == "set()"
