"""Takes apart the addresses that users write. No message repeats one, as it may hold a password."""

import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from resources.errors import UsageError

PathOrUrl = str | Path

# A scheme has at least two characters, since a single letter is a Windows drive. Hadoop writes `hdfs:/data`
# with no host, and a command line turns `s3://bucket` into the same form.
_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):(?=/)(?://(?P<host>[^/]*))?(?P<path>.*)", re.DOTALL)
_S3 = re.compile(r"s3a?://?(?P<bucket>[^/]*)(?P<key>.*)", re.DOTALL | re.IGNORECASE)
_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def is_s3(address: PathOrUrl) -> bool:
    return _S3.fullmatch(str(address)) is not None


def bucket_and_path(address: PathOrUrl) -> tuple[str, Path]:
    """Of an S3 address. As in AWS's own tools, the key stands as it is, with no percent escapes."""
    url = _S3.fullmatch(str(address))
    assert url
    if not _BUCKET.fullmatch(url["bucket"]):
        raise UsageError(
            "This S3 address does not start with a bucket's name.",
            "Write it as s3://bucket/folder, with the bucket in small letters. The server goes into "
            "AWS_ENDPOINT_URL, and the keys into AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    if _CONTROL_CHARACTER.search(url["key"]):
        raise UsageError("This S3 address holds a line break or another control character.", "Remove it.")
    return url["bucket"], Path(posixpath.normpath("/" + url["key"].lstrip("/")))


def local_path(address: PathOrUrl) -> Path:
    """The path that a `file:` URL or a plain path names. Any other URL is refused."""
    url = _URL.fullmatch(str(address))
    if url is None:
        return Path(address)
    scheme = url["scheme"].lower()
    if is_s3(address):
        raise UsageError(
            f"This must be on a local disk, and its address has the scheme {scheme}.",
            "Give a path or a file:/// URL. Tables, landing files, reports and evidence can be in S3.",
        )
    if scheme != "file":
        raise UsageError(
            f"Assay works on local folders and on S3, and this address has the scheme {scheme}.",
            "Give a path, or a file:/// or s3:// URL. A local folder of that very name needs its full "
            "path, or ./ in front if it stands in YAML.",
        )
    if url["host"] not in (None, "", "localhost"):
        raise UsageError(
            "Assay can't reach another host's disk, and this file URL names a host.",
            "Write it with three slashes, as in file:///data/lakehouse.",
        )
    return Path(unquote(url["path"]))
