"""Controls whose faults are phrases that may hold row values, such as a group with its figure."""

from collections.abc import Mapping, Sequence

from medallion_assets.contracts.base import digest
from medallion_assets.controls.measurement import Control, counted

MOST_NAMED = 1000


def naming_faults(
    check: str, faults: Sequence[str], examined: int, sentence: str, parameters: Mapping[str, str]
) -> Control:
    """Each phrase is a sample, and names its failure. So an exception covers no figure that has moved."""
    names = tuple(sorted(set(faults)))
    if len(names) > MOST_NAMED:
        names = (digest(names),)
    control = counted(check, len(faults), examined, sentence, faults)
    return control.model_copy(update={"failures": names, "parameters": dict(parameters)})
