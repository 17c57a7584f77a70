"""Compile for an H100 on a machine without one. Nothing is run, so nothing is timed.

Tests marked `cuda` get a `Compiler` from the fixture `h100`; `make test-cuda` runs them.
"""

import contextlib
import dataclasses
import re

import jax
import numpy as np
import pytest
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from shiftbench.core import devices

from helpers import as_accelerator

ROOM = 0.75 * 8e9
"""The bytes that JAX may use of a card of 8 GB."""

TARGET = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 cuda_compute_capability { major: 9 }
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
}
platform_name: "CUDA" dnn_version_info { major: 9 minor: 10 } device_description_str: "H100"
"""


@dataclasses.dataclass(frozen=True)
class Program:
    """The optimised HLO, and the bytes of the arguments, results and working memory together."""

    text: str
    memory: int

    @property
    def kernels(self):
        """Fusions and library calls. A loop's body counts once."""
        return len(re.findall(r" (?:fusion|custom-call)\(", self.text))

    @property
    def convolutions(self):
        return self.text.count('custom_call_target="__cudnn$conv')

    @property
    def grouped_convolutions(self):
        return len(re.findall(r"(?:feature|batch)_group_count=", self.text))


@dataclasses.dataclass(frozen=True)
class Compiler:
    mesh: Mesh

    def compile(self, jitted, *arguments, triton=True):
        """Compile `jitted(*arguments)`. Of the arrays among them, only the shapes matter.

        With a card, XLA times Triton's matrix products against cuBLAS. Here it takes one tiling
        untried, which before JAX 0.12 fails for some large products; `triton=False` takes cuBLAS.
        """
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(devices, "_mesh", lambda rows: self.mesh)
            lowered = jitted.lower(*jax.tree.map(self._abstract, arguments))
        compiled = lowered.compile(
            {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": triton}
        )
        used = compiled.memory_analysis()
        held = used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
        return Program(compiled.as_text(), held + used.temp_size_in_bytes)

    def _abstract(self, leaf):
        if not isinstance(leaf, jax.Array | jax.ShapeDtypeStruct | np.ndarray | np.generic):
            return leaf
        sharding = NamedSharding(self.mesh, PartitionSpec())
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)


@contextlib.contextmanager
def compiler():
    """A `Compiler` for one H100, while shiftbench decides as on an accelerator."""
    jax.devices()  # Loads the CUDA plugin.
    card = topologies.get_topology_desc(platform="cuda", target_config=TARGET, topology="1x1x1")
    mesh = Mesh(np.array([card.devices]), (devices.MEMBERS, devices.EXAMPLES))
    with as_accelerator():
        yield Compiler(mesh)
