"""`assay sign`, and the same signature on the commands that take rows out."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli import signing
from medallion_assets.cli.console import HERE, Directory, open_workspace, out
from medallion_assets.cli.signing import Key, Yes
from resources import clock
from resources.errors import UsageError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from certification.governance import Authority
    from medallion_assets.contracts.datasets import Bronze
    from medallion_assets.controls.measurement import RemovedRows
    from medallion_assets.lakehouse.workspace import Workspace


def sign(
    dataset: Annotated[str | None, typer.Argument(help="The dataset that loaded them. Default: all.")] = None,
    file: Annotated[str | None, typer.Option("--file", help="Only the rows of this file.")] = None,
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
) -> None:
    """As a policy authority, sign for rows that someone took out. T3 needs that."""
    from medallion_assets.contracts.datasets import Bronze

    workspace = open_workspace(directory)
    project = workspace.project
    bronzes = project.of_kind(Bronze)
    if dataset:
        loader = project.dataset(dataset).loader
        bronzes = [bronze for bronze in bronzes if bronze is loader]
    domains = [domain for bronze in bronzes for domain in project.domains_fed_by(bronze.name)]
    if not bronzes:
        raise UsageError(
            f"{dataset or 'The project'} takes no deliveries.", "Name a Bronze or Silver dataset."
        )
    signer = RemovalSigner.of(workspace, key, domains, yes)

    signed = 0
    for bronze in bronzes:
        removals = [removal for removal in signer.unsigned(bronze) if file in (None, removal.file)]
        signer.sign(bronze, removals)
        signed += len(removals)
    if not signed:
        out.print("No removed rows wait for your signature.")


@dataclass(frozen=True)
class RemovalSigner:
    """A policy authority at the terminal."""

    workspace: "Workspace"
    key: "Ed25519PrivateKey"
    holder: "Authority"
    yes: bool

    @classmethod
    def of(
        cls, workspace: "Workspace", path: Path | None, domains: list[str | None], yes: bool
    ) -> "RemovalSigner":
        from certification.governance import Role

        key, holder = signing.signer(workspace, path, Role.POLICY_AUTHORITY, domains)
        return cls(workspace, key, holder, yes)

    def unsigned(self, bronze: "Bronze") -> list["RemovedRows"]:
        """The dataset's removals that lack a signature in a domain of this key's."""
        from certification.governance import Role
        from medallion_assets.assurance.governance import consents
        from medallion_assets.assurance.governance.authorities import may_sign

        domains = self.workspace.project.domains_fed_by(bronze.name)
        own_domains = [domain for domain in domains if may_sign(self.holder, Role.POLICY_AUTHORITY, domain)]
        return consents.unsigned_removals(self.workspace, bronze, own_domains)

    def sign(self, bronze: "Bronze", removals: list["RemovedRows"]) -> None:
        """Asks for each one, and shows its money, which the record does not hold."""
        from medallion_assets.assurance.governance.consents import draft_consent
        from medallion_assets.controls.currency_sums import without_mixed_totals

        now = clock.now_in_seconds()
        for removal in removals:
            if money := without_mixed_totals(removal.amounts):
                signing.show_yaml("These rows hold:", {name: f"{total:,f}" for name, total in money.items()})
            record = draft_consent(self.workspace.project, bronze, removal, self.holder.identity, now)
            signing.sign(
                self.workspace, record, self.key, "You are signing that they may be left out:", self.yes
            )
