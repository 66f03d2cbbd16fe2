"""The keys of `assay.yaml` on the events that tell a data catalog of each run."""

import os
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from medallion_assets.contracts.base import Model, shaped

# A host, and perhaps a port and a path. It leaves no room for a password or a query.
_BASE_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w.~%:/-]*)?", re.ASCII)
_Endpoint = Annotated[str, shaped(r"[\w.~%:/?=&-]*", "a path such as api/v1/lineage")]
_Namespace = Annotated[str, shaped(r"[\w.:/@+-]{1,255}", "a namespace such as assay or hive://host:9083")]


class OpenLineageSettings(Model):
    url: str | None = Field(
        None,
        repr=False,
        description="The receiver's address, such as `https://marquez.bank.example`. Default: no events "
        "are sent.",
    )
    endpoint: _Endpoint = Field("api/v1/lineage", description="The path below `url` that takes events.")
    namespace: _Namespace = Field("assay", description="That of the jobs. Give each project its own.")
    catalog_namespace: _Namespace | None = Field(
        None, description="That of three-part names, such as `hive://host:9083`. Default: `namespace`."
    )
    api_key_env: str = Field(
        "OPENLINEAGE_API_KEY", description="The environment variable that holds a bearer token, if it is set."
    )

    @field_validator("url")
    @classmethod
    def _is_a_base_url(cls, url: str | None) -> str | None:
        """An empty one is none, so that `${VARIABLE:-}` works on hosts that are to send nothing."""
        if url and not _BASE_URL.fullmatch(url):
            raise ValueError(
                "write it as https://host:port, with no password and no query. A key belongs in the "
                "variable that api_key_env names"
            )
        return url or None

    @field_validator("api_key_env")
    @classmethod
    def _is_not_the_key_itself(cls, name: str) -> str:
        if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
            raise ValueError(
                "write a variable's name in capitals, such as CATALOG_TOKEN, and not the key or ${…}"
            )
        return name

    @property
    def address(self) -> str:
        """Where events are posted. `url` may already end in the endpoint."""
        url = (self.url or "").rstrip("/")
        path = "/" + self.endpoint.strip("/")
        if path == "/" or urlsplit(url).path.endswith(path):
            return url
        return url + path

    def api_key(self) -> str:
        """It is read when needed. A key from a file of secrets often ends in a line break."""
        return os.environ.get(self.api_key_env, "").strip()
