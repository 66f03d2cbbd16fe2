import json
import os
import subprocess
import sys
from random import Random

import pytest
import rfc8785

from certification import Verdict, verify
from certification.bundles import EVALUATORS, PAYLOAD_TYPE, parse
from certification.signatures import public_key, sign, sign_bytes
from certification.values import sha256
from tests.certification.simulator import AGENT, AUTHORITY, HOST, KEYS, ROOT, SME, with_verdict
from tests.certification.store_bundles import FOLDER

PUBLIC = {name: public_key(key) for name, key in KEYS.items()}

VERIFY_ALL = """
import pathlib, sys
from certification import verify
print(sum(verify(path.read_bytes()).ok for path in pathlib.Path(sys.argv[1]).glob("*.json")))
print(*sorted({"dagster", "pyspark", "deltalake", "resources"} & sys.modules.keys()), end="")
"""


def failed(data, **trust):
    """The names of the steps that fail."""
    return {step.name for step in verify(data, **trust).steps if step.outcome == "failed"}


def signed_again(content, signer=AGENT):
    """What a forger with a key of their own would do."""
    content = content | {"host_key": PUBLIC[signer]}
    del content["signature"]
    return rfc8785.dumps(
        content | {"signature": sign_bytes(PAYLOAD_TYPE, rfc8785.dumps(content), KEYS[signer])}
    )


@pytest.mark.parametrize("version", EVALUATORS)
@pytest.mark.parametrize("verdict", Verdict)
def test_a_stored_bundle_still_verifies(version, verdict):
    data = (FOLDER / f"evaluator-{version}-{verdict}.json").read_bytes()
    assert failed(data) == set()
    assert parse(data).decision.verdict == verdict


@pytest.mark.process
@pytest.mark.parametrize(
    ("zone", "locale", "seed"),
    [("Pacific/Chatham", "tr_TR.UTF-8", "1"), ("America/St_Johns", "POSIX", "4242")],
)
def test_stored_bundles_verify_elsewhere_and_need_only_this_package(zone, locale, seed):
    elsewhere = os.environ | {"TZ": zone, "LC_ALL": locale, "PYTHONHASHSEED": seed, "PYTHONUTF8": "0"}
    command = [sys.executable, "-c", VERIFY_ALL, str(FOLDER)]
    printed = subprocess.check_output(command, env=elsewhere, cwd=FOLDER.parents[2], text=True)
    assert printed == f"{len(EVALUATORS) * len(Verdict)}\n"


def test_a_bundle_is_canonical_json_with_no_floats(host):
    data = host.seal()
    assert rfc8785.dumps(json.loads(data, parse_float=pytest.fail)) == data


@pytest.mark.parametrize("samples", [3, pytest.param(30, marks=pytest.mark.soak)])
def test_any_changed_byte_fails(host, samples):
    data = host.seal()
    anywhere = Random(1).sample(range(len(data)), samples)
    # The end of the signature, with base64's spare bits and padding, and the closing brace.
    tail = range(len(data) - 6, len(data))
    for position in [*anywhere, *tail]:
        edited = bytearray(data)
        edited[position] ^= 1
        assert failed(bytes(edited)), position


def test_reformatting_fails(host):
    assert failed(host.seal() + b"\n") == {"format", "signature"}


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b"\xff\xfe", b"[" * 10_000])
def test_what_is_no_bundle_fails_without_a_crash(data):
    assert failed(data) == {"format"}


def test_a_verdict_that_was_edited_and_signed_again_does_not_replay():
    content = json.loads(with_verdict("BLOCKED").seal())
    content["decision"]["verdict"] = "PASS"
    assert failed(signed_again(content)) == {"replay"}


def test_an_unknown_evaluator_fails(host):
    assert failed(signed_again(json.loads(host.seal()) | {"evaluator_version": "99"})) == {"replay"}


def test_a_bundle_must_have_the_hash_that_it_is_filed_under(host):
    data = host.seal()
    assert failed(data, named=sha256(data)) == set()
    assert failed(signed_again(json.loads(data)), named=sha256(data)) == {"name"}


def test_only_trusted_keys_authenticate_a_bundle():
    data = with_verdict("CONDITIONAL").seal()
    trust = {"hosts": [PUBLIC[HOST]], "approvers": [PUBLIC[SME], PUBLIC[AUTHORITY]]}
    assert verify(data).conclusion == "consistent, not authenticated"
    assert verify(data, hosts=trust["hosts"]).conclusion == "consistent, not authenticated"
    assert verify(data, **trust).conclusion == "consistent and authenticated"
    assert failed(data, approvers=[PUBLIC[SME]]) == {"approvers"}
    assert failed(signed_again(json.loads(data), SME), **trust) == {"host"}


def test_a_trusted_root_vouches_for_the_approvers_only_if_it_signed(host):
    trust = {"hosts": [PUBLIC[HOST]], "approvers": [PUBLIC[ROOT]]}
    host.extra = {"trust_root": PUBLIC[ROOT]}
    assert failed(host.seal(), **trust) == {"approvers"}
    host.extra["registry_envelope"] = sign(host.registry, KEYS[ROOT])
    assert verify(host.seal(), **trust).authenticated
