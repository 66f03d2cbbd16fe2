"""However a file is damaged, it is read with all its records accounted for, or is rejected."""

import json
import random

import pytest

from tests.sources.harness import read
from tests.sources.statement_files import WRITERS, made
from tests.sources.test_structured_formats import LAYOUT, NESTED, RECORDS, nested_file

STATEMENTS = (made("100.00", "-30.25", "5.00"), made("74.75", "1.00", id="S2"))
FILES = {
    **{format: (write(*STATEMENTS).encode(), {}) for format, write in WRITERS.items()},
    "jsonl": (nested_file("jsonl").encode() + json.dumps(RECORDS[0]).encode(), {"columns": NESTED}),
    "parquet": (nested_file("parquet"), {"columns": NESTED, "schema_mode": "rescue"}),
    "fixed_width": (b"00100012550Prague\r\n002-0000005\r\n", {"columns": LAYOUT}),
}


def damaged(content, chance):
    start = chance.randrange(len(content))
    end = start + chance.choice([0, 1, 1, 1, 4, 30])
    elsewhere = chance.randrange(len(content))
    insert = chance.choice(
        [
            b"",
            chance.randbytes(1),
            bytes([chance.choice(b'\r\n ,/:"{}<>-09\x1a')]),
            content[elsewhere : elsewhere + 25],
        ]
    )
    return content[:start] + insert + content[end:]


@pytest.mark.parametrize("format", FILES)
def test_random_damage_never_crashes_a_reader_or_loses_a_record(format):
    content, rules = FILES[format]
    chance = random.Random(format)
    # The harness holds each reading to its second count.
    results = [read(damaged(content, chance), format, **rules) for _ in range(150)]
    assert any(result.reading.rejected or any(result.reasons) for result in results)
