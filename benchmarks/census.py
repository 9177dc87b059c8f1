"""Compiles a batched step for an H100, with no GPU present, and counts what it would do there.

    python -m benchmarks.census walker/walk humanoid/run

It needs the `cuda` extra. The counts are for a step in which no episode ends. A loop that ends on
the data costs a round trip to the host each time that its condition is read.
"""

import argparse
import re
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

import mjxctrl
from benchmarks import tables
from mjxctrl.physics.transforms.codegen import call, compilers

H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 13 } dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536 shared_memory_per_core: 233472
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
}"""
NO_LAUNCH = (
    "parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all",
    "add-dependency", "copy-done", "async-done",
)  # fmt: skip
FROM_PTXAS = "registers", "bytes stack frame", "bytes spill loads"
FIGURES = "launches", "round trips", "scratch MB", *FROM_PTXAS


class Instruction(NamedTuple):
    operation: str
    text: str

    def called(self, attribute: str) -> list[str]:
        names = re.search(rf"{attribute}=(%[\w.\-]+|\{{[^}}]*\}})", self.text)
        return re.findall(r"%([\w.\-]+)", names[1]) if names else []


class Program:
    """Optimised HLO."""

    def __init__(self, hlo: str):
        self.computations: dict[str, list[Instruction]] = {}
        for line in hlo.splitlines():
            if start := re.fullmatch(r"(ENTRY )?%([\w.\-]+) \(.*\{", line):
                body = self.computations["entry" if start[1] else start[2]] = []
            elif operation := re.match(r"\s+(?:ROOT )?%\S+ = .*? ([a-z][a-z\-]*)\(", line):
                body.append(Instruction(operation[1], line))

    def events(self, trips: int, name: str = "entry") -> Iterator[Instruction | None]:
        """Each launch, and None for each round trip, if loops that end on the data take `trips`."""
        for x in self.computations[name]:
            if x.operation == "while":
                yield from self._loop(trips, x, is_outermost=name == "entry")
            elif x.operation == "conditional":
                branches = x.called("branch_computations")
                branches += x.called("true_computation") + x.called("false_computation")
                yield from [None, *min((list(self.events(trips, y)) for y in branches), key=len)]
            elif x.operation == "call":
                yield from self.events(trips, *x.called("to_apply"))
            elif x.operation not in NO_LAUNCH:
                yield x

    def _loop(self, trips: int, loop: Instruction, is_outermost: bool) -> list[Instruction | None]:
        body, condition = (list(self.events(trips, *loop.called(x))) for x in ("body", "condition"))
        if fixed := re.search(r'"known_trip_count":\{"n":"(\d+)"', loop.text):
            return int(fixed[1]) * body
        is_resetting = is_outermost and "where_needed" in loop.text
        return (0 if is_resetting else trips) * [*condition, None, *body] + [*condition, None]


def compile_for_h100(env: mjxctrl.Env, envs: int) -> jax.stages.Compiled:
    h100 = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    there = jax.NamedSharding(jax.sharding.Mesh(np.array(h100.devices), "gpu"), jax.P())
    states, _ = jax.eval_shape(jax.vmap(env.reset), jax.random.split(jax.random.key(0), envs))
    actions = jax.ShapeDtypeStruct((envs, *env.action_spec().shape), env.action_spec().dtype)
    given = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=there), (states, actions)
    )
    with call.building_for(80, 90):
        return jax.jit(jax.vmap(env.step)).lower(*given).compile()


def census(env: mjxctrl.Env, envs: int = 4096, trips: int = 4) -> dict[str, int]:
    compiled = compile_for_h100(env, envs)
    events = list(Program(compiled.as_text()).events(trips))
    figures = {
        "launches": len(events) - events.count(None),
        "round trips": events.count(None),
        "scratch MB": round(compiled.memory_analysis().temp_size_in_bytes / 1e6),
    }
    # What ptxas reported of the step's own kernels, for the last of the targets.
    digests = re.findall(r'target="mjxctrl_(\w+)"', "".join(x.text for x in events if x))
    logs = [(compilers.cache_folder() / f"{x}.log").read_text() for x in digests]
    for label in FROM_PTXAS if logs else ():
        figures[label] = max(int(re.findall(rf"(\d+) {label}", x)[-1]) for x in logs)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--backends", nargs="+", default=["kernel", "mjx"])
    parser.add_argument("--envs", type=int, default=4096)
    parser.add_argument("--trips", type=int, default=4, help="of each loop that ends on the data")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    print(tables.heading("Task", "Backend", *(x[0].upper() + x[1:] for x in FIGURES)))
    for task in mjxctrl.names("suite") if options.tasks == ["all"] else options.tasks:
        for backend in options.backends:
            figures = census(mjxctrl.load(task, backend=backend), options.envs, options.trips)
            cells = (f"{figures[x]:,}" if x in figures else "-" for x in FIGURES)
            print(tables.row(task, f"`{backend}`", *cells), flush=True)


if __name__ == "__main__":
    main()
