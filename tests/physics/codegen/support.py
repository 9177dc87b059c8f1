"""Runs generated code as a program of its own, which builds far sooner than a library for XLA."""

import io
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np

from mjxctrl.physics.transforms.codegen import compilers
from mjxctrl.physics.transforms.codegen.source import CPU, GPU, write

# Each array is allocated by itself, for the sanitizer, and all memory starts out as NaN.
MAIN = """
#include <cstdio>
#include <cstdlib>
#include <cstring>
static void* fresh(size_t bytes) { return memset(malloc(bytes), 255, bytes); }
int main() {
  const size_t bytes[] = {BYTES};
  for (int item = 0; item < ITEMS; item++) {
    void *buffers[kBuffers], *scratch = memset(new Scratch, 255, sizeof(Scratch));
    for (int k = 0; k < kBuffers; k++) buffers[k] = fresh(bytes[k]);
    for (int k = 0; k < kArguments; k++) fread(buffers[k], 1, bytes[k], stdin);
    compute(buffers, 0, *(Scratch*)scratch, kLanes - 1);
    for (int k = kArguments; k < kBuffers; k++) fwrite(buffers[k], 1, bytes[k], stdout);
  }
}
"""


def trace(function, *batches):
    return jax.jit(function).trace(*(x[0] for x in batches))


def run_natively(function, *batches, flags=(), lanes=1):
    """`jax.vmap(function)`, built with the product's flags. A GPU has 32 `lanes` to a scratch."""
    traced, count = trace(function, *batches), len(batches[0])
    shapes, structure = jax.tree.flatten(traced.out_info)
    sizes = [x[0].nbytes for x in batches] + [x.size * x.dtype.itemsize for x in shapes]
    source = write(traced.lojax.jaxpr, GPU if lanes > 1 else CPU).standalone()
    source = source.replace("kLanes = 1", f"kLanes = {lanes}")
    main = MAIN.replace("BYTES", str(sizes)[1:-1]).replace("ITEMS", str(count))
    given = b"".join(x[i].tobytes() for i in range(count) for x in batches)
    command = [x for x in compilers.for_cpu().command if x != "-shared"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.cc").write_text(source + main)
        subprocess.run([*command, *flags, "main.cc", "-o", "main"], cwd=folder, check=True)
        no_leaks = {"ASAN_OPTIONS": "detect_leaks=0"}
        output = io.BytesIO(subprocess.check_output([f"{folder}/main"], input=given, env=no_leaks))
    items = [
        [np.frombuffer(output.read(x.size * x.dtype.itemsize), x.dtype) for x in shapes]
        for _ in range(count)
    ]
    columns = zip(zip(*items, strict=True), shapes, strict=True)
    return structure.unflatten(np.reshape(xs, (count, *x.shape)) for xs, x in columns)


def run_by_jax(function, *batches):
    """One item at a time, since `vmap` has rules of its own for indices out of range."""
    jitted = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
    items = [jax.device_get(jitted(*args)) for args in zip(*batches, strict=True)]
    return jax.tree.map(lambda *xs: np.stack(xs), *items)


def assert_same(actual, expected, roundings=0):
    pairs = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    for (path, x), y in pairs:
        if x.dtype.kind == "f":
            error = roundings * np.finfo(x.dtype).eps
            np.testing.assert_allclose(x, y, error, error, err_msg=str(path), strict=True)
        else:
            np.testing.assert_array_equal(x, y, str(path), strict=True)
