"""The requests to one bucket.

Only a missing object raises an `OSError`. Any other failure is a `StoreError`, so that an outage is never
taken for a damaged file or a bad delivery.
"""

import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from errno import EEXIST, ENOENT
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from resources.errors import UnavailableError
from resources.locations.s3_options import RETRIES, S3Access
from resources.locations.store import FileInfo

if TYPE_CHECKING:
    from obstore import ListResult, ObjectMeta
    from obstore.store import S3Store

ATTEMPTS = 5
"""Of a conditional write. The library repeats other requests itself, as that can do no harm."""
_CLIENT_OPTIONS = ("aws_allow_http", "aws_proxy_url")
_LARGEST_SINGLE_UPLOAD = 64 * 2**20
_TERMINAL_STYLE = re.compile(r"\x1b\[[0-9;]*m")
_FROM_A_STORE = re.compile(
    r"Generic S3 error|Error performing [A-Z]+ http"
    r"|software\.amazon\.awssdk|org\.apache\.hadoop\.fs\.s3a\.\w+Exc"
)


class StoreError(UnavailableError):
    """The store did not answer, or refused."""


class StoreRefusedError(StoreError):
    """The bucket is not there, or not for these keys."""


class Stored(NamedTuple):
    """One version of an object."""

    size: int
    modified: datetime
    etag: str

    @property
    def info(self) -> FileInfo:
        # A listing gives fractions of a second, and a request for the object does not.
        written = int(self.modified.timestamp()) * 10**9
        tag = hashlib.sha256(self.etag.strip('"').encode()).digest()
        return FileInfo(self.size, written, written, int.from_bytes(tag[:8]))


class Listing(NamedTuple):
    """What lies directly in a folder."""

    files: dict[str, Stored]
    folders: set[str]
    exists: bool
    """An empty folder exists if a tool has left a marker for it."""


@dataclass(frozen=True)
class S3Client:
    bucket: str
    access: S3Access

    def address(self, path: Path) -> str:
        return f"s3://{self.bucket}{path.as_posix()}".removesuffix("/")

    def head(self, path: Path) -> Stored:
        if not _key(path):
            raise self.missing(path)
        with self._asking(path) as store:
            return _stored(store.head(_key(path)))

    def list(self, folder: Path) -> Listing:
        try:
            found = self._list(folder)
        except StoreError:
            found = self._list(folder)  # The library does not ask again for a listing that breaks off.
        objects = [each for each in found["objects"] if each["path"] != _key(folder)]
        files = {each["path"].rpartition("/")[2]: _stored(each) for each in objects}
        folders = {prefix.rpartition("/")[2] for prefix in found["common_prefixes"]}
        return Listing(files, folders, bool(found["objects"] or folders or not _key(folder)))

    def get(self, path: Path) -> tuple[bytes, Stored]:
        with self._asking(path) as store:
            answer = store.get(_key(path))
            stored = _stored(answer.meta)
            return bytes(answer.bytes()), stored

    def get_range(self, path: Path, version: Stored, start: int, end: int) -> bytes:
        """A version that has been written over is missing."""
        from obstore.exceptions import PreconditionError

        with self._asking(path) as store, suppress(PreconditionError):
            answer = store.get(_key(path), options={"if_match": version.etag, "range": (start, end)})
            return bytes(answer.bytes())
        raise self.missing(path)

    def put(self, path: Path, content: bytes | Path) -> None:
        is_large = isinstance(content, Path) and content.stat().st_size > _LARGEST_SINGLE_UPLOAD
        with self._asking(path) as store:
            store.put(_key(path), content, use_multipart=is_large, chunk_size=16 * 2**20)

    def try_put(self, path: Path, data: bytes, *, over: str | None) -> str | None:
        """One conditional write: over the version with this ETag, or else where nothing is.

        Gives the new ETag, or None if the store says that the condition does not hold.
        """
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        with self._asking(path) as store, suppress(AlreadyExistsError, PreconditionError):
            return store.put(_key(path), data, mode={"e_tag": over} if over else "create")["e_tag"]
        return None

    def put_if(self, path: Path, data: bytes, *, over: str | None) -> str:
        """As `try_put`, but sure of what happened. Raises `FileExistsError` if another writer was first.

        A write may have been carried out although its answer was lost, so each failure is read back.
        """
        for attempt in range(1, ATTEMPTS + 1):
            try:
                if etag := self.try_put(path, data, over=over):
                    return etag
            except StoreError:
                if attempt == ATTEMPTS:
                    raise
            try:
                found, stored = self.get(path)
            except FileNotFoundError:
                if over:
                    break
            else:
                if found == data:
                    return stored.etag
                if stored.etag != over:
                    break
            time.sleep(0.05 * attempt)
        raise FileExistsError(EEXIST, "Another writer was first", self.address(path))

    def copy(self, path: Path, target: Path) -> None:
        with self._asking(path) as store:
            store.copy(_key(path), _key(target))

    def delete(self, paths: Sequence[Path]) -> None:
        if paths:
            with suppress(FileNotFoundError), self._asking(paths[0].parent) as store:
                store.delete([_key(path) for path in paths])

    def _list(self, folder: Path) -> "ListResult[Sequence[ObjectMeta]]":
        with self._asking(folder) as store:
            return store.list_with_delimiter(_key(folder))

    def missing(self, path: Path) -> FileNotFoundError:
        return FileNotFoundError(ENOENT, "No such file or directory", self.address(path))

    @contextmanager
    def _asking(self, path: Path) -> Iterator["S3Store"]:
        from obstore.exceptions import BaseError

        try:
            yield _connection(self)
        except FileNotFoundError as error:
            if "NoSuchBucket" in str(error):
                raise store_error(error, self.address(path)) from error
            raise self.missing(path) from None
        except (BaseError, ValueError) as error:
            raise store_error(error, self.address(path)) from error


def is_store_failure(error: BaseException) -> bool:
    """Whether deltalake or Spark failed on a request to S3, and not on a file that is gone."""
    text = _in_one_line(error)
    return bool(_FROM_A_STORE.search(text)) and not re.search("NoSuchKey|404 Not Found|FileNotFound", text)


@contextmanager
def naming_store_failure(subject: str) -> Iterator[None]:
    """For a call of deltalake, whose own errors look like those of a disk or of a damaged table."""
    try:
        yield
    except Exception as error:
        if is_store_failure(error):
            raise store_error(error, subject) from error
        raise


def store_error(error: BaseException, subject: str) -> StoreError:
    """Puts the failure of any client into words. The answer itself is left out, as it may name the key."""
    text = _in_one_line(error)
    if "NoSuchBucket" in text:
        return StoreRefusedError(
            f"{subject}: the store has no such bucket.", "Create it, or correct the address."
        )
    code = re.search(r"<Code>(\w+)</Code>", text)
    status = re.search(r"status code:? (\d{3})", text, re.IGNORECASE)
    answer = " ".join(found[1] for found in (status, code) if found)
    if status and status[1] in ("400", "401", "403"):
        return StoreRefusedError(
            f"{subject}: the store refused the request ({answer}).",
            "Check the keys, the region and this machine's clock, and that the keys may list, read, write "
            "and delete there.",
        )
    if "redirect" in text.lower():
        return StoreError(f"{subject}: the bucket is in another region.", "Set AWS_REGION.")
    if unfit := re.search(r'Path ".*?" contained|illegal character sequence .*? segment ".*?"', text):
        return StoreError(
            f"{subject}: an object there has a name that can't be read ({unfit[0]!r}).",
            "Rename it. A name must hold no control character, and no empty, `.` or `..` part.",
        )
    if "certificate" in text.lower():
        return StoreError(
            f"{subject}: the store's TLS certificate is not trusted.",
            "Add its authority to the system's certificates or to SSL_CERT_FILE, and to Java's trust store.",
        )
    return StoreError(
        f"{subject}: the store {f'failed ({answer})' if answer else 'does not answer'}.",
        "Check the network, and the endpoint in storage.options or AWS_ENDPOINT_URL. Then run again; nothing "
        "is lost.",
    )


def _in_one_line(error: BaseException) -> str:
    """deltalake breaks a message at its colons, and colours it."""
    return " ".join(_TERMINAL_STYLE.sub("", str(error)).replace("↳", "").split())


def _key(path: Path) -> str:
    return path.as_posix().removeprefix("/")


def _stored(meta: "ObjectMeta") -> Stored:
    return Stored(meta["size"], meta["last_modified"], meta["e_tag"] or "")


@lru_cache(maxsize=32)
def _connection(client: S3Client) -> "S3Store":
    from obstore.store import S3Store

    config: Any = client.access.for_object_store()
    options: Any = {name.removeprefix("aws_"): config.pop(name) for name in _CLIENT_OPTIONS if name in config}
    return S3Store(
        client.bucket, config=config, client_options=options, retry_config={"max_retries": RETRIES}
    )
