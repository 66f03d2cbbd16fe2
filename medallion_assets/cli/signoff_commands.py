"""`assay files approve`: a signatory's signature on a delivery."""

from typing import Annotated

import typer

from medallion_assets.cli import signing
from medallion_assets.cli.console import HERE, Directory, open_workspace, out
from medallion_assets.cli.delivery_commands import DatasetName
from medallion_assets.cli.signing import Key, Yes
from resources import clock
from resources.errors import UsageError


def approve(
    dataset: DatasetName,
    file: Annotated[str, typer.Argument(help="Its name in the landing folder.", show_default=False)],
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
) -> None:
    """As a signatory, sign a file of a source with `signoff: true`. It loads once two people have."""
    from certification.closings import DeliverySignature
    from certification.governance import Role, same_person
    from medallion_assets.assurance.governance.authorities import may_sign
    from medallion_assets.assurance.governance.signed_files import add_record
    from medallion_assets.contracts.faults import nearest
    from medallion_assets.sources.scan import SourceScan
    from medallion_assets.sources.signoff import SignoffGuard

    workspace = open_workspace(directory)
    bronze = workspace.project.dataset(dataset).loader
    if bronze is None or not bronze.contract.signoff:
        remedy = "For that, its contract needs `signoff: true`."
        raise UsageError(f"The files of {dataset} are not signed.", remedy)

    # A file that was loaded before its contract asked for signatures may have left the landing folder.
    scan = SourceScan(workspace, bronze)
    hashes = {delivery.file: delivery.entry.sha256 for delivery in scan.tracker.live}
    landed = {arrival.name: arrival for arrival in scan.arrivals if arrival.sha256}
    hashes |= {name: arrival.sha256 for name, arrival in landed.items()}
    if file not in hashes:
        raise UsageError(f"The source of {bronze.name} holds no finished {file}.", nearest(file, hashes))

    private_key, holder = signing.signer(
        workspace, key, Role.SIGNATORY, workspace.project.domains_fed_by(bronze.name)
    )
    by_domain = SignoffGuard(workspace, bronze).signers(file, hashes[file])
    earlier = sorted({person for people in by_domain.values() for person in people})
    own_domains = [people for domain, people in by_domain.items() if may_sign(holder, Role.SIGNATORY, domain)]
    if all(any(same_person(holder.identity, person) for person in people) for people in own_domains):
        raise UsageError(
            f"{holder.identity} has signed {file} already.", "It needs another person, and not another key."
        )

    if file in landed:
        out.print(f"Look at it first: {landed[file].file} ({landed[file].size:,} bytes)")
    out.print(f"These bytes are signed by {' and '.join(earlier) or 'nobody'} so far.")
    record = DeliverySignature(
        dataset=bronze.name,
        file=file,
        sha256=hashes[file],
        approver=holder.identity,
        approved_at=clock.now_in_seconds(),
    )
    signing.confirm(record, "You are signing that this file may be loaded:", yes)
    path = add_record(workspace, record, private_key).relative_to(workspace.project.root)
    signing.refresh_pages(workspace)

    out.print(f"Signed: {path.as_posix()}")
    if SignoffGuard(workspace, bronze).missing(file, record.sha256):
        out.print("Another signatory has to sign it too.")
    else:
        out.print("It has its signatures. Next: assay run")
