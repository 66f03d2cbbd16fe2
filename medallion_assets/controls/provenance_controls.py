"""The controls on what a dataset or a report was built from."""

from collections.abc import Iterable, Mapping

from medallion_assets.controls.measurement import Control, counted, some, warning
from resources.repository.stamps import Pin


def watermark(same_definition: bool, built_from: Mapping[str, Pin], latest: Mapping[str, Pin]) -> Control:
    """Whether its inputs and its definition are still those that it was built from."""
    changed = [name for name, pin in latest.items() if built_from.get(name) != pin]
    if not same_definition:
        changed.append("its definition")
    fault = f"Since it was built, {some(changed)} changed."
    # It names no failures, so that an exception ends when an input moves on again.
    versions = {name: f"built from version {pin.version}" for name, pin in sorted(built_from.items())}
    found = counted("movement.watermark", len(changed), len(latest), fault)
    return warning(found).model_copy(update={"parameters": versions})


def lineage(declared: Iterable[str], undeclared: Iterable[str]) -> Control:
    """`undeclared` are the inputs that it has and should not, or should have and does not."""
    names = sorted(undeclared)
    fault = f"It was not built as declared from {some(names)}."
    facts = {"failures": tuple(names), "parameters": {"declared": ", ".join(sorted(declared))}}
    return warning(counted("registration.lineage", len(names), 1, fault)).model_copy(update=facts)
