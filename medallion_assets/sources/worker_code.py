"""The code that a cluster's executors need to read files and to type text. They have only Arrow and NumPy."""

from resources import shipping
from resources.engine import Engine

WORKER_MODULES = (
    "resources.clock",
    "resources.errors",
    "resources.locations",
    "resources.text",
    "medallion_assets.contracts.date_patterns",
    "medallion_assets.sources",
    # The library that names an encoding, with those that it imports. They are pure Python.
    "bs4",
    "soupsieve",
    "typing_extensions",
)


def ship_readers(engine: Engine) -> None:
    if not engine.options.is_local:
        shipping.ship(engine.spark, WORKER_MODULES)
