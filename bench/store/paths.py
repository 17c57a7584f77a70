"""The paths of a results folder's caches, locks, failures and launch logs."""

import dataclasses
from pathlib import Path

from shiftbench.core import atomic


@dataclasses.dataclass(frozen=True)
class Paths:
    results: Path

    @property
    def cache(self) -> Path:
        return self.results / "cache"

    @property
    def locks(self) -> Path:
        return self.cache / "claims"

    @property
    def active_jobs(self) -> Path:
        return self.cache / "agendas"

    @property
    def rows(self) -> Path:
        return self.cache / f"rows-{atomic.JSON_FORMAT}.npz"

    @property
    def failures(self) -> Path:
        return self.results / "failures"

    @property
    def launches(self) -> Path:
        return self.results / "launches"

    def network(self, key: str) -> Path:
        return self.cache / "networks" / f"{key}.npz"

    def checkpoint(self, network: str) -> Path:
        """A cohort's checkpoint lies under the key of its first network."""
        return self.cache / "checkpoints" / f"{network}.npz"

    def prediction(self, predictor: str, test_set: str) -> Path:
        return self.cache / "predictions" / predictor / f"{test_set}.npz"
