"""Private keys on disk, and the trust root that the host names."""

import os
import re
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import UsageError

FOLDER = ".keys"
_PUBLIC_KEY = re.compile(r"ed25519:[0-9a-f]{64}")
_UNSAFE_IN_FILE_NAME = re.compile(r"[^A-Za-z0-9_@.-]")


def default_path(root: Path, identity: str) -> Path:
    """Where the key of this identity lies in the project's key folder."""
    name = _UNSAFE_IN_FILE_NAME.sub("_", identity).lstrip(".")
    return root / FOLDER / f"{name}.pem"


def save_key(path: Path, key: Ed25519PrivateKey, passphrase: str = "") -> None:
    """Only its owner can read the file. An existing key is never written over."""
    encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if passphrase:
        encryption = serialization.BestAvailableEncryption(passphrase.encode())
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if path.parent.name == FOLDER:
            # The folder ignores itself, whatever the project's own .gitignore says.
            (path.parent / ".gitignore").write_text("*\n", encoding="utf-8")
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(pem)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        cause = f"The key can't be saved as {path}: {error.strerror}."
        raise UsageError(cause, "Name another file.") from None


def is_encrypted(path: Path) -> bool:
    return b"BEGIN ENCRYPTED" in _read(path)


def load_key(path: Path, passphrase: str = "") -> Ed25519PrivateKey:
    encrypted = is_encrypted(path)
    try:
        # The library refuses a password for a key that is not encrypted.
        password = passphrase.encode() if encrypted else None
        key = serialization.load_pem_private_key(_read(path), password)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, Ed25519PrivateKey):
        return key
    if encrypted and key is None:
        raise UsageError(f"The passphrase does not open {path}.", "Try again.")
    raise UsageError(f"{path} is not an Ed25519 private key.", "Make one with `assay keygen`.")


def host_key(workspace: Workspace) -> Ed25519PrivateKey:
    """The key that signs bundles. It is made on first use, unless ASSAY_HOST_KEY names one."""
    if key_file := os.environ.get("ASSAY_HOST_KEY"):
        return load_key(Path(key_file))
    path = default_path(workspace.project.root, "host")
    with workspace.storage.lock("host_key"):
        if not path.exists():
            save_key(path, Ed25519PrivateKey.generate())
        return load_key(path)


def has_host_key(workspace: Workspace) -> bool:
    """A signatory's own copy of the project need not have it, and must not make another."""
    return bool(os.environ.get("ASSAY_HOST_KEY")) or default_path(workspace.project.root, "host").exists()


def trust_root(root: Path) -> str | None:
    """The public key in ASSAY_TRUST_ROOT, or in the file outside the project that this names."""
    setting = os.environ.get("ASSAY_TRUST_ROOT", "").strip()
    if not setting:
        return None
    if _PUBLIC_KEY.fullmatch(setting):
        return setting

    remedy = "Set it to the key that `assay keygen --root` printed, or to a file that holds it."
    try:
        path = Path(setting).resolve()
        key = path.read_text(encoding="utf-8").strip()
    except (OSError, ValueError):
        raise UsageError("ASSAY_TRUST_ROOT is neither a public key nor a readable file.", remedy) from None
    if path.is_relative_to(root):
        cause = "ASSAY_TRUST_ROOT names a file inside the project, whose editors can change it."
        raise UsageError(cause, remedy)
    if not _PUBLIC_KEY.fullmatch(key):
        raise UsageError("The file that ASSAY_TRUST_ROOT names holds no public key.", remedy)
    return key


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"The key {path} can't be read: {error.strerror}.") from None
