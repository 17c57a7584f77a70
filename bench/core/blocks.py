"""Work on large [N, K] arrays in blocks of rows that stay in the processor's cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from shiftbench.core.cores import cores

Result = TypeVar("Result")

BLOCK_VALUES = 2**17


def map_blocks(function: Callable[[slice], Result], rows: int, width: int) -> list[Result]:
    """Call `function` on consecutive slices of a [rows, width] array, on all cores."""
    step = max(1, BLOCK_VALUES // width)
    blocks = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
    workers = min(cores(), 8, len(blocks) // 4)
    if workers < 2:
        return [function(block) for block in blocks]
    runs = [
        blocks[i * len(blocks) // workers : (i + 1) * len(blocks) // workers]
        for i in range(workers)
    ]
    with ThreadPoolExecutor(workers) as pool:
        done = pool.map(lambda run: [function(block) for block in run], runs)
        return [result for run in done for result in run]
