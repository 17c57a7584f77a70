"""Sweeps in several processes or on a cluster, set up as Hydra's launchers are."""
