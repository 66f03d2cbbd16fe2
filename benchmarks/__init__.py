"""Assay's speed, as ratios to baselines that run beside it: `make bench`."""
