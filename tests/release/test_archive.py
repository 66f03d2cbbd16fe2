"""The archive holds every stored form, and nothing secret or tied to the machine that made it."""

import base64
import io
import re
import tarfile
import zipfile

import pyarrow.parquet as pq
import pytest

from tests.release import released

ABSOLUTE_PATH = re.compile(r"""file:/|\b[A-Z]:\\\\?\w|(?:^|[\s"'`=(\[,])/[\w.-]+/[\w.-]+""")
PRIVATE_KEY = "PRIVATE KEY"
# A workbook names its own parts from the root of its zip file.
WORKBOOK_PART = re.compile(r'"/(?:xl|docProps|_rels)/[^"]*"')
PAYLOAD = re.compile(r'"payload": ?"([^"]+)"')
SIGNATURE = re.compile(r'"sig(?:nature)?": ?"[^"]+"')


def text_of(content):
    """All that a file says, with Parquet, workbooks and signed payloads decoded."""
    if content.startswith(b"PAR1"):
        file = pq.ParquetFile(io.BytesIO(content))
        return repr([file.metadata.metadata, file.read().to_pylist()])
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as workbook:
            parts = [workbook.read(name).decode() for name in workbook.namelist()]
        return WORKBOOK_PART.sub("", "\n".join(parts))
    text = content.decode(errors="replace")
    payloads = [base64.b64decode(payload).decode() for payload in PAYLOAD.findall(text)]
    return "\n".join([SIGNATURE.sub("", text), *payloads])


def test_no_file_holds_a_private_key_or_an_absolute_path():
    files = released.archived_files()
    files |= {path.name: path.read_bytes() for path in released.FOLDER.iterdir() if path.suffix != ".gz"}
    for name, content in files.items():
        text = text_of(content)
        assert PRIVATE_KEY not in text, name
        assert ABSOLUTE_PATH.findall(text) == [], name


@pytest.mark.parametrize("text", ['{"at":"file:///a/b"}', '"/srv/bank"', "in /srv/bank/x", r'"C:\\bank"'])
def test_an_absolute_path_would_be_found(text):
    assert ABSOLUTE_PATH.search(text_of(text.encode()))


def test_the_entries_have_relative_names_and_no_owner_or_time():
    with tarfile.open(released.FOLDER / released.ARCHIVE) as tar:
        entries = tar.getmembers()
    assert {entry.name.partition("/")[0] for entry in entries} == {"project", "demo"}
    assert {(each.uid, each.gid, each.uname, each.gname, each.mtime) for each in entries} == {
        (0, 0, "", "", 0)
    }


def test_the_tracker_has_a_row_of_every_status():
    header, *rows = released.contents()["tables"]["ops.tracker"]
    statuses = {row[header.index("status")] for row in rows}
    assert statuses == {
        "loaded",
        "rejected",
        "held",
        "repeat",
        "replaced",
        "withdrawn",
        "replayed",
        "dismissed",
    }


@pytest.mark.parametrize(
    "pattern",
    [
        "governance/registry.dsse.json",
        "governance/records/approval-*",
        "governance/records/exception-*",
        "governance/records/revocation-*",
        "governance/records/incident-*",
        "evidence/remembered/*",
        "lakehouse/_originals/*",
        "lakehouse/_reports/*",
        "lakehouse/_ops/alerts/sent/*",
        "lakehouse/_ops/alerts/waiting/*",
        "lakehouse/main/bank/channels_gold/_view/*",
        "lakehouse/main/bank/payments_silver_received/*.parquet",
        "lakehouse/main/bank/payments_silver_quarantine/*.parquet",
        "reports/deposits/*.xlsx",
        "reports/*.csv",
    ],
)
def test_the_project_has_each_stored_form(old, pattern):
    assert list(old.root.glob(pattern))
