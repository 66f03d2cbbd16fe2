"""An export verifies as it was packed, and in no other state."""

import io
import random
import zipfile

import pytest

from certification import export_verification, exports, seal
from certification.export_verification import verify_export
from certification.exports import ExportedRevision, ExportManifest, pack
from certification.signatures import public_key
from certification.values import sha256
from tests.certification.signing_host import FIRST, JANUARY, SECOND, add_signatories, on_period, set_figures
from tests.certification.simulator import HOST, KEYS, NOW, PRODUCT, ROOT, SOURCE, proven

REPORT = "reports/board/board.xlsx"


def contents(*, blocked=False):
    """The manifest and the members of a closed period's export."""
    host = add_signatories(proven())
    set_figures(host)
    if blocked:
        host.set_result(SOURCE, "movement.records", observed=1)
    signed_on = host.seal()
    host.records = [on_period(name, bundle=sha256(signed_on)) for name in (FIRST, SECOND)]
    closing = seal(host.input(), NOW, KEYS[HOST], sequence=2, previous=sha256(signed_on))

    members = {exports.bundle_member(sha256(each)): each for each in (signed_on, closing)}
    members |= {exports.artifact_member(name): blob for name, blob in host.blobs.items()}
    members |= {REPORT: b"frozen", "START.html": b"Start here"}
    revision = ExportedRevision(period=JANUARY, number=1, signed_on=sha256(signed_on))
    manifest = ExportManifest(
        product=PRODUCT, bundle=sha256(closing), revision=revision, host_key=public_key(KEYS[HOST])
    )
    return manifest, members


@pytest.fixture(scope="module")
def packed():
    return pack(*contents(), KEYS[HOST])


def failures(data, **trusted):
    result = verify_export(io.BytesIO(data), **trusted).result
    return {step.name: step.detail for step in result.steps if step.outcome == "failed"}


def unpacked(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, method=zipfile.ZIP_STORED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return out.getvalue()


def test_it_verifies_and_has_the_same_bytes_each_time(packed):
    assert failures(packed) == {}
    assert pack(*contents(), KEYS[HOST]) == packed
    assert verify_export(io.BytesIO(packed)).revision.period == JANUARY


def test_it_may_be_unpacked_and_packed_again(packed):
    assert failures(zipped([("reports/", b""), *unpacked(packed).items()])) == {}


def test_any_edited_or_missing_member_fails_it(packed):
    members = unpacked(packed)
    for name, data in members.items():
        assert failures(zipped((members | {name: data + b" "}).items())), name
        assert failures(zipped(each for each in members.items() if each[0] != name)), name


@pytest.mark.parametrize("name", ["notes.txt", "reports/board/more.xlsx", "__MACOSX/._START.html", "folder/"])
def test_an_added_member_fails_it(packed, name):
    assert failures(zipped([*unpacked(packed).items(), (name, b"x")])) == {"files": f"{name} was added"}


def test_a_flipped_bit_fails_it_unless_every_member_reads_the_same(packed):
    chance = random.Random(16)
    for _ in range(60):
        damaged = bytearray(packed)
        damaged[chance.randrange(len(packed))] ^= 1 << chance.randrange(8)
        assert failures(bytes(damaged)) or unpacked(bytes(damaged)) == unpacked(packed)


@pytest.mark.parametrize(
    "change", [lambda data: data + b"x", lambda data: b"x" + data, lambda data: data[:-9], lambda data: b"PK"]
)
def test_bytes_around_it_or_a_broken_archive_fail_it(packed, change):
    assert set(failures(change(packed))) == {"archive"}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/etc/x", "C:/x", "a\\..\\x"])
def test_a_member_outside_its_folder_is_refused(packed, name):
    assert "outside its folder" in failures(zipped([*unpacked(packed).items(), (name, b"x")]))["archive"]


def test_a_link_is_refused(packed):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    assert "outside its folder" in failures(zipped([*unpacked(packed).items(), (link, b"..")]))["archive"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_member_that_is_there_twice_is_refused(packed):
    assert "twice" in failures(zipped([(REPORT, b"edited"), *unpacked(packed).items()]))["archive"]


def test_one_that_unpacks_past_the_limit_is_refused_unread(packed, monkeypatch):
    monkeypatch.setattr(export_verification, "MAX_UNPACKED_BYTES", 10**7)
    large = zipped([*unpacked(packed).items(), ("zeros", bytes(10**7))], zipfile.ZIP_DEFLATED)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    assert "past the limit" in failures(large)["archive"]


def test_a_compression_that_no_export_has_is_refused(packed):
    assert "compressed" in failures(zipped(unpacked(packed).items(), zipfile.ZIP_BZIP2))["archive"]


def test_a_manifest_that_is_signed_anew_needs_a_trusted_key():
    manifest, members = contents()
    other = public_key(KEYS[ROOT])
    edited = pack(manifest.model_copy(update={"host_key": other}), members | {"START.html": b"x"}, KEYS[ROOT])
    assert set(failures(edited)) == {"manifest"}
    assert failures(edited, hosts=[other, manifest.host_key]) == {}


def test_even_the_host_can_not_pack_another_report_or_leave_evidence_out():
    manifest, members = contents()
    assert set(failures(pack(manifest, members | {REPORT: b"other"}, KEYS[HOST]))) == {"period"}
    fewer = dict(list(members.items())[:2] + list(members.items())[3:])
    assert set(failures(pack(manifest, fewer, KEYS[HOST]))) == {"artifacts", "period"}


@pytest.mark.parametrize("change", [{"number": 2}, {"period": "2031-02-28"}])
def test_the_revision_must_be_closed_in_the_decision(change):
    manifest, members = contents()
    claimed = manifest.model_copy(update={"revision": manifest.revision.model_copy(update=change)})
    assert set(failures(pack(claimed, members, KEYS[HOST]))) == {"period"}


def test_a_period_that_was_signed_on_a_blocked_decision_does_not_verify():
    assert "BLOCKED" in failures(pack(*contents(blocked=True), KEYS[HOST]))["period"]
