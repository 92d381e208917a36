"""Compile a Triton kernel for a GPU that need not be present."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

POINTERS = {
    **dict.fromkeys(["rows", "queries", "tiles", "scores"], "*fp32"),
    **dict.fromkeys(["groups", "found"], "*i32"),
}


def compile_for(capability, kernel, options):
    constants = {name: value for name, value in options.items() if name.isupper()}
    launch = {name: value for name, value in options.items() if name.islower()}
    names = kernel.arg_names
    signature = {n: "constexpr" if n in constants else POINTERS.get(n, "i32") for n in names}
    aligned = [i for i, name in enumerate(names) if name in POINTERS or name == "stride"]
    attributes = {(i,): [["tt.divisibility", 16]] for i in aligned}
    source = ASTSource(kernel, signature, constants, attributes)
    return triton.compile(source, GPUTarget("cuda", capability, 32), launch)
