"""How a gate says that it stopped the data."""

from collections.abc import Iterable

from medallion_assets.controls.measurement import Control
from resources.errors import RefusedError

_SAMPLES_SHOWN = 5


def refusal(cause: str, blockers: Iterable[Control], remedy: str) -> RefusedError:
    """The cause, and under it what each blocking control found."""
    lines = dict.fromkeys(line for control in blockers for line in _lines(control))
    return RefusedError("\n  ".join([cause, *lines]), remedy)


def _lines(control: Control) -> list[str]:
    finding = control.detail
    if control.observed is not None:
        finding = f"{control.check} is {control.observed}: {control.detail}"
    return [finding, *(f"  {sample}" for sample in control.samples[:_SAMPLES_SHOWN])]
