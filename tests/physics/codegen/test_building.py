"""Building, the cache, and calling from JAX."""

import concurrent.futures
import os
import shlex

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mjxctrl.errors import CompilerError
from mjxctrl.physics.transforms.codegen import compilers
from mjxctrl.physics.transforms.codegen.call import as_kernel
from mjxctrl.physics.transforms.codegen.source import write, write_for_gpu
from mjxctrl.physics.transforms.platforms import lowering_for
from tests.test_package import python

SOURCE = 'extern "C" int answer() { return 42; }'


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "a cache; $(of) 'kernels'"
    monkeypatch.setenv("MJXCTRL_KERNEL_CACHE", str(folder))
    return folder


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Counts the builds of a compiler that takes its time."""
    log, script = tmp_path / "builds", tmp_path / "slow compiler"
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *kernel.so*) echo >> {shlex.quote(str(log))}; sleep 1;; esac\n'
        f'exec {compilers.for_cpu().command[0]} "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CXX", str(script))
    return lambda: len(log.read_text())


def test_a_kernel_is_vmap_for_any_batch(precision):
    def function(x, n):
        return {"sum": jax.lax.fori_loop(0, n, lambda i, y: y + jnp.sin(x[i]), 0.0), "none": x[:0]}

    kernel, rng = jax.jit(as_kernel(function)), np.random.default_rng(0)
    for count in (1, 3, 1001):
        given = rng.normal(size=(count, 20)), rng.integers(0, 20, count)
        actual, expected = kernel(*given), jax.vmap(function)(*map(jnp.asarray, given))
        error = 30 * np.finfo(precision).eps
        np.testing.assert_allclose(actual["sum"], expected["sum"], atol=error, strict=True)
        assert actual["none"].shape == (count, 0)


def test_the_code_does_not_grow_with_a_long_axis():
    def lines(size):
        program = jax.make_jaxpr(lambda x: jnp.cumsum(x @ x.T, 1))(np.zeros((size, size)))
        return write(program).function.count("\n")

    assert lines(20) == lines(200) < 100


@pytest.mark.parametrize(
    ("size", "is_warp", "needs_buffer"), [(20, False, False), (70, True, False), (120, True, True)]
)
def test_a_gpu_gives_more_threads_and_memory_to_larger_arrays(size, is_warp, needs_buffer):
    source = write_for_gpu(jax.make_jaxpr(lambda x: x @ x)(np.zeros((size, size))))
    assert (source.is_warp, source.needs_buffer) == (is_warp, needs_buffer)


def test_no_name_reaches_the_source():
    def secret(x):
        with jax.named_scope("secret"):
            return {"secret": jax.jit(jnp.sin)(x)}

    assert "secret" not in write(jax.make_jaxpr(jax.jit(secret))(1.0)).with_handler()


def test_a_build_is_kept_by_source_and_compiler(cache, builds):
    compiler = compilers.for_cpu()
    library = compilers.build(SOURCE, compiler)
    assert (compilers.build(SOURCE, compiler), library.parent, builds()) == (library, cache, 1)
    others = [
        compilers.build(SOURCE + "\n", compiler),
        compilers.build(SOURCE, compiler._replace(identity="for another processor")),
    ]
    assert len({library, *others}) == builds() == 3


def test_processes_that_want_one_library_build_it_once(cache, builds):
    script = f"""
import ctypes
from mjxctrl.physics.transforms.codegen import compilers
assert ctypes.CDLL(compilers.build({SOURCE!r}, compilers.for_cpu())).answer() == 42"""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: python("-c", script), range(2)))
    assert builds() == 1


def test_a_failed_build_says_why_and_leaves_no_library(cache):
    with pytest.raises(CompilerError, match=r'(?s)backend="mjx".*not_declared'):
        compilers.build("int x = not_declared;", compilers.for_cpu())
    assert {x.suffix for x in cache.iterdir()} <= {".lock"}


def test_a_cache_that_cannot_be_written_is_named(cache):
    cache.touch()
    with pytest.raises(OSError, match="a cache"):
        compilers.build(SOURCE, compilers.for_cpu())


def test_with_no_compiler_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(CompilerError, match=r"none was found.*apt install g\+\+"):
        compilers.for_cpu()
    monkeypatch.setenv("CXX", "g+++")
    with pytest.raises(CompilerError, match=r"CXX names 'g\+\+\+'"):
        compilers.for_cpu()
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(CompilerError, match=r"nvcc.*mjxctrl\[cuda\]"):
        compilers.for_gpu([90])


def test_a_tpu_is_refused():
    with lowering_for("tpu"), pytest.raises(ValueError, match=r'for tpu.*backend="mjx"'):
        as_kernel(jnp.sin)(np.zeros(2))


def test_a_kernel_runs_again_after_the_cache_has_moved(tmp_path, monkeypatch):
    for folder in ("first", "second"):
        monkeypatch.setenv("MJXCTRL_KERNEL_CACHE", str(tmp_path / folder))
        assert jax.jit(as_kernel(lambda x: 7 * x + 3))(np.ones(2, np.float32)).tolist() == [10, 10]
