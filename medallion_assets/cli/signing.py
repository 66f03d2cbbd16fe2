"""What the commands that sign have in common: finding the key, showing the record and asking."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli.console import out
from resources.errors import UsageError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from certification.governance import Authority, Definitions, Role
    from certification.signatures import Signable
    from medallion_assets.lakehouse.workspace import Workspace

PASSPHRASE_VARIABLE = "ASSAY_KEY_PASSPHRASE"

Key = Annotated[
    Path | None,
    typer.Option(
        "--key",
        envvar="ASSAY_KEY",
        metavar="FILE",
        help="Your private key. Default: the one in .keys that may sign.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Sign without asking.")]


def unlock(path: Path) -> "Ed25519PrivateKey":
    """Reads a private key, and asks for its passphrase if it has one."""
    from medallion_assets.assurance.governance.keys import is_encrypted, load_key

    passphrase = ""
    if is_encrypted(path):
        passphrase = ask_passphrase(f"Passphrase for {path.name}")
    return load_key(path, passphrase)


def ask_passphrase(question: str, *, twice: bool = False) -> str:
    if passphrase := os.environ.get(PASSPHRASE_VARIABLE):
        return passphrase
    if not sys.stdin.isatty():
        cause = "There is no terminal on which to ask for the passphrase."
        raise UsageError(cause, f"Set {PASSPHRASE_VARIABLE}.")
    return str(typer.prompt(question, hide_input=True, confirmation_prompt=twice, err=True))


def signer(
    workspace: "Workspace", path: Path | None, role: "Role", domains: Iterable[str | None]
) -> tuple["Ed25519PrivateKey", "Authority"]:
    """The key at `path`, or else the project's own for this role, and its holder, who must have the role."""
    from medallion_assets.assurance.governance import authorities

    domains = list(domains)
    key = unlock(path or authorities.local_key(workspace.project, role, domains))
    holder = authorities.holder(workspace.project, key)
    authorities.require_signer(holder, role, domains)
    return key, holder


def show_yaml(heading: str, data: object) -> None:
    import textwrap

    import yaml

    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=200)
    out.print(heading, style="bold")
    out.print(textwrap.indent(text, "  "))


def show_calculation(calculation: "Definitions", last_approved: "Definitions | None") -> None:
    """Every key that an approval binds, and then what has changed, since that is what to look at."""
    from certification.definitions import changes

    texts = {name: definition.text for name, definition in calculation.items() if definition.text}
    show_yaml("All that can change its figures:", texts)
    if last_approved is None:
        out.print("There is no earlier approval to compare it with.\n")
    elif changed := changes(last_approved, calculation):
        show_yaml("Changed since the last approval:", changed)
    else:
        out.print("None of it has changed since the last approval.\n")


def confirm(record: "Signable", heading: str, yes: bool) -> None:
    """Shows every field that the signature will cover, and raises unless the user agrees."""
    from certification.values import document

    fields = document(record)
    # Those who call this have shown these in words.
    if "calculation" in fields:
        fields["calculation"] = {name: each["hash"] for name, each in fields["calculation"].items()}
    if "failures" in fields:
        fields["failures"] = f"{len(fields['failures']):,}, each by its hash"
    if "breaks" in fields:
        fields["breaks"] = f"{len(fields['breaks']):,}, each by its group's hash and its difference"
    if "revision" in fields:
        revision = fields.pop("revision")
        revision["figures"] = f"those above, by {len(revision['figures'])} hashes"
        revision["tables"] = {name: table["version"] for name, table in revision["tables"].items()}
        fields = revision | {name: value for name, value in fields.items() if value}
    show_yaml(heading, fields)
    if yes:
        return
    try:
        agreed = typer.confirm("Sign it?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise UsageError("Nothing was signed.", "Answer y, or pass --yes in a script.")


def sign(
    workspace: "Workspace", record: "Signable", key: "Ed25519PrivateKey", heading: str, yes: bool
) -> None:
    """Asks, then signs the record and stores it in the project."""
    from certification.signatures import record_id
    from medallion_assets.assurance.governance.signed_files import add_record

    confirm(record, heading, yes)
    path = add_record(workspace, record, key).relative_to(workspace.project.root)
    out.print(f"Signed {record_id(record)[:12]}: {path.as_posix()}. It counts from the next `assay certify`.")
    refresh_pages(workspace)


def refresh_pages(workspace: "Workspace") -> None:
    """So that no page shows a decision as current that the command has just reopened."""
    from medallion_assets.assurance.pages import publishing

    publishing.refresh_pages(workspace)
