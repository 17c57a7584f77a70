"""Work on large [N, K] arrays in blocks of rows that stay in the processor's cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from shiftbench.core.cores import cores

Result = TypeVar("Result")

BLOCK_VALUES = 2**17

# Once glibc has freed a buffer this large, it reuses smaller ones instead of returning their pages
# to the kernel after each block, which would double the time. The buffer is never touched.
np.empty(30 * 2**20, np.uint8)


def map_blocks(function: Callable[[slice], Result], rows: int, width: int) -> list[Result]:
    """`function` on consecutive slices of `rows` rows of `width` values each, on all cores."""
    step = max(1, BLOCK_VALUES // width)
    blocks = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
    workers = min(cores(), 8, len(blocks) // 4)
    if workers < 2:
        return [function(block) for block in blocks]
    shares = [
        blocks[i * len(blocks) // workers : (i + 1) * len(blocks) // workers]
        for i in range(workers)
    ]
    with ThreadPoolExecutor(workers) as pool:
        done = pool.map(lambda share: [function(block) for block in share], shares)
        return [result for share in done for result in share]
