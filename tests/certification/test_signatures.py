import json

import pytest
from securesystemslib import dsse
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey

from certification.governance import Envelope
from certification.signatures import open_envelope, public_key, record_id
from certification.values import document
from tests.certification.simulator import AUTHORITY, KEYS, SME


def independent_key(holder, keyid_of=None):
    return SSlibKey.from_crypto(KEYS[holder].public_key(), keyid=public_key(KEYS[keyid_of or holder]))


def test_an_independent_library_verifies_our_envelopes(host):
    envelope = dsse.Envelope.from_dict(document(host.approval()))
    assert list(envelope.verify([independent_key(SME)], threshold=1)) == [public_key(KEYS[SME])]
    with pytest.raises(VerificationError):
        envelope.verify([independent_key(AUTHORITY, keyid_of=SME)], threshold=1)


def test_we_verify_an_envelope_that_an_independent_library_signed(host):
    theirs = dsse.Envelope.from_dict(document(host.approval()) | {"signatures": []})
    theirs.sign(CryptoSigner(KEYS[SME], independent_key(SME)))
    assert open_envelope(Envelope.model_validate(theirs.to_dict())).signer == public_key(KEYS[SME])


def test_an_approval_is_an_in_toto_statement_about_the_contract(host):
    statement = json.loads(dsse.Envelope.from_dict(document(host.approval())).payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [{"name": "deposits@2", "digest": {"sha256": host.contract.content_hash}}]


def test_a_records_id_does_not_depend_on_its_envelope(host):
    by_sme = open_envelope(host.approval())
    by_other = open_envelope(host.approval(AUTHORITY, approver=SME))
    assert by_sme.signer != by_other.signer
    assert by_sme.id == by_other.id == record_id(by_sme.record)
