"""Large files in the other formats, and the projects that load them into Bronze.

`python -m benchmarks.formats PROJECT` runs a project, and prints the peak bytes of the Python process.
"""

import re
import sys
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml

from benchmarks import data

_TYPES = {"balance": pa.decimal128(18, 2), "changed_at": pa.timestamp("us")}
_BALANCE = """<Bal><Tp><CdOrPrtry><Cd>{}</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">{}</Amt>
<CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-01-31</Dt></Dt></Bal>"""
_ENTRY = """<Ntry><Amt Ccy="EUR">2.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
<BookgDt><Dt>{day}</Dt></BookgDt><ValDt><Dt>{day}</Dt></ValDt><AcctSvcrRef>R{number:010}</AcctSvcrRef>
<NtryDtls><TxDtls><RltdPties><Dbtr><Nm>Customer {number:010}</Nm></Dbtr></RltdPties>
<RmtInf><Ustrd>Invoice {number:010}</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>
"""


def bronze_project(root: Path, format: str) -> Path:
    """The first dataset of `data.DATASETS`, in this format. Gives the landing folder."""
    landing = data.project(root, product=False)
    file = root / "datasets/accounts.yaml"
    bronze = next(yaml.safe_load_all(file.read_text()))
    bronze["contract"]["format"] = format
    if format == "camt053":
        bronze["contract"] = {key: bronze["contract"][key] for key in ("source_id", "landing_path", "format")}
    file.write_text(yaml.safe_dump(bronze, sort_keys=False))
    return landing


def typed_rows(csv_file: Path) -> pa.Table:
    return pyarrow.csv.read_csv(csv_file, convert_options=pyarrow.csv.ConvertOptions(column_types=_TYPES))


def write_parquet(file: Path, rows: pa.Table) -> None:
    instants = rows["changed_at"].cast(pa.timestamp("us", "UTC"))
    pq.write_table(rows.set_column(rows.schema.get_field_index("changed_at"), "changed_at", instants), file)


def write_workbook(file: Path, rows: pa.Table) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(rows.column_names)
    for batch in rows.to_batches():
        for row in batch.to_pylist():
            sheet.append(list(row.values()))
    book.save(file)


def write_statement(file: Path, size: int) -> int:
    """One statement of at least this many bytes. Gives its number of entries."""
    first_day = date(2026, 1, 1)
    entries = size // len(_ENTRY.format(day=first_day, number=0)) + 1
    with file.open("w") as out:
        out.write('<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt><Stmt>')
        out.write("<Id>1</Id><Acct><Id><IBAN>CZ6508000000192000145399</IBAN></Id></Acct>")
        out.write(_BALANCE.format("OPBD", 0) + _BALANCE.format("CLBD", 2 * entries))
        for number in range(entries):
            out.write(_ENTRY.format(day=first_day + timedelta(number % 31), number=number))
        out.write("</Stmt></BkToCstmrStmt></Document>")
    return entries


if __name__ == "__main__":
    from medallion_assets.cli import main

    with suppress(SystemExit):
        main(["run", "-C", sys.argv[1]])
    # Linux only. `getrusage` would count the peak of the process that started this one too.
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(int(peak_kib) * 1024)
