"""The demonstration: the synthetic bank with throwaway keys, and the ways in which it can go wrong."""

from medallion_assets.demo.folder import Prepared, prepare
from medallion_assets.demo.scenarios import DEFAULT, SCENARIOS, Scenario, scenario_named

__all__ = ["DEFAULT", "SCENARIOS", "Prepared", "Scenario", "prepare", "scenario_named"]
