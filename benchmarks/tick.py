"""One idle tick of both sensors, in a process of its own."""

import sys
from pathlib import Path

from dagster import DagsterInstance, build_sensor_context

from medallion_assets.graph import build_definitions


def tick(root: Path) -> list[str]:
    """Loads the definitions and evaluates both sensors, as the daemon's new code server does each minute."""
    definitions = build_definitions(root)
    with DagsterInstance.local_temp(str(root / ".assay")) as instance:
        context = build_sensor_context(instance=instance, definitions=definitions)
        return [sensor.evaluate_tick(context).skip_message for sensor in definitions.sensors]


if __name__ == "__main__":
    assert tick(Path(sys.argv[1])) == ["Nothing is new.", "Nothing has changed."]
