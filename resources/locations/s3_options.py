"""How S3 is reached. One set of options is put into the words of each client: ours, deltalake and Spark."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from resources.errors import UnavailableError

KEYS = ("access_key_id", "secret_access_key", "session_token")
SWITCHES = ("allow_http", "virtual_hosted_style_request", "request_payer")
NAMES = (
    *KEYS,
    *SWITCHES,
    "endpoint_url",
    "region",
    "proxy_url",
    "server_side_encryption",
    "sse_kms_key_id",
)
# Each option is also read from AWS_ and its name. These are AWS's other names, the strongest first.
_VARIABLES = {
    "endpoint_url": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
}
_ROLE_VARIABLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_HADOOPS_NAMES = {
    "access_key_id": "access.key",
    "secret_access_key": "secret.key",
    "session_token": "session.token",
    "endpoint_url": "endpoint",
    "region": "endpoint.region",
    "request_payer": "requester.pays.enabled",
    "sse_kms_key_id": "encryption.key",
}
ENCRYPTIONS = {"AES256": "AES256", "aws:kms": "SSE-KMS", "aws:kms:dsse": "DSSE-KMS"}
"""By S3's name, with Hadoop's."""
RETRIES = 6


class NoKeysError(UnavailableError):
    """This host is not set up for S3."""


def option_name(written: str) -> str:
    """deltalake's users write `AWS_ENDPOINT_URL`, `aws_endpoint_url` or `endpoint`."""
    name = written.lower().removeprefix("aws_")
    return "endpoint_url" if name == "endpoint" else name


@dataclass(frozen=True)
class StoreOptions:
    """What a project says about S3."""

    given: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By the names in `NAMES`. They go before the environment."""
    lease_seconds: int = 60

    def resolved(self) -> "S3Access":
        values = {}
        for name in NAMES:
            variables = _VARIABLES.get(name, [f"AWS_{name.upper()}"])
            if value := next(filter(None, map(os.environ.get, variables)), None):
                values[name] = value.lower() if name in SWITCHES else value
        if "access_key_id" in self.given:
            values.pop("session_token", None)  # It belongs to other keys.
        values |= self.given
        values.setdefault("region", "us-east-1")
        if values.get("endpoint_url", "").startswith("http://"):
            values.setdefault("allow_http", "true")
        return S3Access(tuple(sorted(values.items())))


@dataclass(frozen=True)
class S3Access:
    """The options with what the environment adds. They travel to Spark's executors with each location."""

    _values: tuple[tuple[str, str], ...] = field(repr=False)

    @property
    def endpoint(self) -> str:
        """Empty for AWS itself."""
        return dict(self._values).get("endpoint_url", "")

    def for_object_store(self) -> dict[str, str]:
        """For obstore and deltalake, which are built on the same library."""
        values = dict(self._values)
        _require_usable(values)
        options = {f"aws_{name}": value for name, value in values.items()}
        if self.endpoint:
            # The variable of this name would go before `aws_endpoint_url`.
            options["aws_endpoint_url_s3"] = self.endpoint
        return options | {"aws_conditional_put": "etag"}

    def for_hadoop(self, bucket: str) -> dict[str, str]:
        """For this bucket alone, so that a shared session reaches its other buckets as before."""
        values = dict(self._values)
        settings = {theirs: values[name] for name, theirs in _HADOOPS_NAMES.items() if name in values}
        # By default, each of Spark's requests waits a minute for a store that is down.
        settings["retry.limit"] = "4"
        if self.endpoint and values.get("virtual_hosted_style_request") != "true":
            settings["path.style.access"] = "true"
        if "access_key_id" in values:
            kind = "Temporary" if "session_token" in values else "Simple"
            settings["aws.credentials.provider"] = f"org.apache.hadoop.fs.s3a.{kind}AWSCredentialsProvider"
        else:
            settings["aws.credentials.provider"] = (
                "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
            )
        if encryption := values.get("server_side_encryption"):
            settings["encryption.algorithm"] = ENCRYPTIONS.get(encryption, encryption)
        if proxy := urlsplit(values.get("proxy_url", "")).hostname:
            settings |= {"proxy.host": proxy, "proxy.port": str(urlsplit(values["proxy_url"]).port or 80)}
        return {f"fs.s3a.bucket.{bucket}.{name}": value for name, value in settings.items()}


def not_overruled(of_bucket: Mapping[str, str], spark_conf: Mapping[str, str]) -> dict[str, str]:
    """Those of Hadoop's settings that the project's own leave open, for this bucket and for all."""
    given = {key.removeprefix("spark.hadoop.") for key in spark_conf}
    for_all = [key.removeprefix("fs.s3a") for key in given if key.startswith("fs.s3a.")]
    return {key: value for key, value in of_bucket.items() if not key.endswith(tuple(for_all))}


def _require_usable(values: Mapping[str, str]) -> None:
    for name, value in values.items():
        if not re.fullmatch(r"[!-~]+", value):
            raise UnavailableError(
                f"The {name} for S3 holds a space, a line end or another character that can't be sent.",
                f"Correct AWS_{name.upper()}, or the variable that storage.options names. A file with "
                "Windows line ends does that.",
            )
    endpoint = values.get("endpoint_url")
    if endpoint and not re.fullmatch(r"https?://[^@\s]+", endpoint):
        raise UnavailableError(
            "The S3 endpoint is not an address such as https://s3.bank.example.",
            "Correct AWS_ENDPOINT_URL, or endpoint_url under storage.options in assay.yaml.",
        )
    remedy = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    if ("access_key_id" in values) != ("secret_access_key" in values):
        raise UnavailableError("Only one of the two keys for S3 is set.", remedy)
    if "access_key_id" in values or any(map(os.environ.get, _ROLE_VARIABLES)):
        return
    # What is left is the role of an EC2 machine. The library would ask for it whatever these say.
    if os.environ.get("AWS_PROFILE"):
        raise UnavailableError(
            "AWS_PROFILE is set, and Assay reads no profile.",
            f"{remedy} `aws configure export-credentials --format env` prints those of a profile.",
        )
    if endpoint and not urlsplit(endpoint).netloc.endswith(".amazonaws.com"):
        raise NoKeysError(f"There are no keys for the store at {endpoint}.", remedy)
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise NoKeysError("There are no keys for S3.", remedy)
