"""The names in a project's YAML that reach Dagster."""

from typing import Annotated

from pydantic import WithJsonSchema

from medallion_assets.contracts.base import shaped

Owner = Annotated[
    str,
    shaped(r"team:\w+|[\w.%+-]{1,64}@[\w.-]{1,255}\.\w{2,63}", "an owner. Write team:name or an email"),
    WithJsonSchema({"type": ["string"], "x-kind": "owner"}),
]
