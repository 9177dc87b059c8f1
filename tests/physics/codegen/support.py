"""Runs generated code as a program of its own, which builds far sooner than a library for XLA."""

import io
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np

from mjxctrl.physics.transforms.codegen import compilers
from mjxctrl.physics.transforms.codegen.source import write
from mjxctrl.physics.transforms.codegen.targets import CPU

# A warp on a CPU. Each thread runs as far ahead of the next as the barriers let it, and their order
# is reversed for every other item. A thread that takes another path ends the program.
WARP = """
#include <cstdlib>
#include <cstring>
#include <functional>
#include <ucontext.h>
static ucontext_t scheduler, threads[32];
static int running, finished;
static std::function<void()> work;
static void __syncwarp() { swapcontext(&threads[running], &scheduler); }
template <class T> T __shfl_sync(unsigned, T x, int from) {
  static T given[32];
  given[running] = x;
  __syncwarp();
  x = given[from];
  __syncwarp();
  return x;
}
template <class T> T __shfl_down_sync(unsigned all, T x, int distance) {
  return __shfl_sync(all, x, running + distance < 32 ? running + distance : running);
}
static void run(int item) {
  static char stacks[32][1 << 20];
  for (int i = 0; i < 32; i++) {
    getcontext(&threads[i]);
    threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    threads[i].uc_link = &scheduler;
    makecontext(&threads[i], [] { work(), finished++; }, 0);
  }
  for (finished = 0; !finished;) {
    for (int i = 0; i < 32; i++) swapcontext(&scheduler, &threads[running = item % 2 ? 31 - i : i]);
  }
  if (finished < 32) abort();
}
"""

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
#if IS_WARP
    work = [&] { compute(buffers, 0, *(Scratch*)scratch, running); };
    run(item);
#else
    compute(buffers, 0, *(Scratch*)scratch, 0);
#endif
    for (int k = kArguments; k < kBuffers; k++) fwrite(buffers[k], 1, bytes[k], stdout);
  }
}
"""


def trace(function, *batches):
    return jax.jit(function).trace(*(x[0] for x in batches))


def run_natively(function, *batches, flags=(), target=CPU):
    """`jax.vmap(function)`, built with the product's flags."""
    traced, count = trace(function, *batches), len(batches[0])
    shapes, structure = jax.tree.flatten(traced.out_info)
    sizes = [x[0].nbytes for x in batches] + [x.size * x.dtype.itemsize for x in shapes]
    written = write(traced.lojax.jaxpr, target)
    size = f"static_assert(sizeof(Scratch) == {written.scratch_bytes or 64});"
    source = (
        f"#define IS_WARP {target.is_warp:d}{WARP * target.is_warp}\n{written.standalone()}{size}"
    )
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
