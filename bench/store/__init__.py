"""The results folder: run folders, the results table, the cache, and the keys to them."""

from shiftbench.store.runs import run_folder

__all__ = ["run_folder"]
