"""The simulator with signatories, two periods and a delivery that needs signatures."""

import hashlib

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification.closings import (
    DeliverySignature,
    FrozenFile,
    GuardedDelivery,
    PeriodFacts,
    PeriodRevision,
    PeriodSignature,
)
from certification.governance import Authority
from certification.signatures import public_key, sign
from tests.certification.simulator import BRONZE, HOUR, KEYS, NOW, PRODUCT, SOURCE, changed, hashed

FIRST = "first@synthetic.example"
SECOND = "second@synthetic.example"
THIRD = "third@synthetic.example"
FIRST_AGAIN = " First@Synthetic.example"
SIGNING_KEYS = KEYS | {
    name: Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest())
    for name in (FIRST, SECOND, THIRD, FIRST_AGAIN)
}

JANUARY = "2031-01-31"
FEBRUARY = "2031-02-28"
FIGURES = {"its rows": hashed("rows"), "balance": hashed("10.00")}
MOVED = FIGURES | {"balance": hashed("10.01")}
FROZEN = FrozenFile(audience="board", path="reports/board.2031-01-31.r1.xlsx", sha256=hashed("frozen"))
ADJUSTMENT = GuardedDelivery(gate=SOURCE, dataset=BRONZE, file="manual.csv", sha256=hashed("manual"), rows=2)


def add_signatories(host):
    added = [
        Authority(
            identity=name,
            kind="human",
            roles=["signatory"],
            public_key=public_key(SIGNING_KEYS[name]),
            domain="deposits",
        )
        for name in (FIRST, SECOND, THIRD, FIRST_AGAIN)
    ]
    host.authorities = changed(host.authorities, authorities=[*host.authorities.authorities, *added])
    host.register()
    return host


def set_figures(host, figures=FIGURES, periods=(JANUARY, FEBRUARY), files=None):
    host.extra["periods"] = PeriodFacts(periods=periods, figures={JANUARY: figures}, files=files or {})


def on_period(signer, at=NOW - HOUR, said=None, **changes):
    revision = PeriodRevision(
        product=PRODUCT,
        period=JANUARY,
        number=1,
        figures=FIGURES,
        files=[FROZEN],
        layout=hashed("layout"),
        decision=4,
        bundle=hashed("bundle"),
        tables={},
        signatories=1,
    )
    fields = {"revision": changed(revision, **changes), "approver": signer, "approved_at": at}
    return sign(PeriodSignature(**fields | (said or {})), SIGNING_KEYS[signer])


def on_delivery(signer, **changes):
    record = DeliverySignature(
        dataset=BRONZE,
        file=ADJUSTMENT.file,
        sha256=ADJUSTMENT.sha256,
        approver=signer,
        approved_at=NOW - HOUR,
    )
    return sign(changed(record, **changes), SIGNING_KEYS[signer])


def hand_on(host):
    """As a host does from one decision to the next."""
    host.extra["settled"] = host.decide().settled
