"""Traces a report's cell, and reads the lines of the landing files that the trace names."""

import csv
import hashlib
from decimal import Decimal


def traced(project, product, measure, cell, *options):
    """`cell` has the value of each dimension that is not totalled over."""
    where = " AND ".join(f"{name} = '{value}'" for name, value in cell.items() if value is not None)
    said = project.assay(
        "trace", product, "--measure", measure, "--where", where or "true", *options, "--json"
    )
    assert said.code == 0, said.err
    return said.json


def total(rows):
    return sum(Decimal(str(row["contribution"])) for row in rows)


def named_record(folders, row):
    """By its header. The file is the one of that name and hash, in any of the folders."""
    files = [file for folder in folders for file in folder.rglob(row["file"])]
    file = next(each for each in files if hashlib.sha256(each.read_bytes()).hexdigest() == row["sha256"])
    lines = file.read_text("utf-8-sig").splitlines()
    delimiter = ";" if ";" in lines[0] else ","
    return next(csv.DictReader([lines[0], lines[row["row"] - 1]], delimiter=delimiter))


def german(amount):
    return Decimal(amount.replace(".", "").replace(",", "."))
