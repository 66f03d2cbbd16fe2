"""The demonstration: a synthetic bank with throwaway keys, how it can go wrong, and a month end.

Setting it up starts no Spark and deletes nothing, and it refuses a folder that holds anything but a demo.

It may import `fixtures`, `assurance` and the packages below it, and not Dagster.
"""

from medallion_assets.demo.folder import Prepared, prepare
from medallion_assets.demo.scenarios import DEFAULT, SCENARIOS, Scenario, scenario_named

__all__ = ["DEFAULT", "SCENARIOS", "Prepared", "Scenario", "prepare", "scenario_named"]
