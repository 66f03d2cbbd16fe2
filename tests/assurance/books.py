"""A small project with two month ends, manual adjustments and signatories, for the tests of closing."""

import json

from medallion_assets.assurance.certify import certify
from tests.forms import form
from tests.lake import Lake

OCTOBER = "2026-10-31"
NOVEMBER = "2026-11-30"
OCTOBER_FILE = f"month,desk,amt / {OCTOBER},north,100.10 / {OCTOBER},south,50.00 / {OCTOBER},north,0.90"
_COLUMNS = {"month": "date", "desk": "string", "amt": "decimal(18,2)"}
_PEOPLE = {"first": "role:first", "second": "role:second", "first_again": "ROLE:First", "third": "role:third"}


class Books(Lake):
    @classmethod
    def create(cls, root):
        books = cls(root)
        books.bronze("book", _COLUMNS, changed_file="replace")
        books.silver("book")
        measures = {"total": "sum(amt)", "items": "count(*)"}
        books.gold("book", "book_silver", measures, dimensions=["month", "desk"])
        audiences = {"all": {}, "south": {"rows": "desk = 'south'", "hide": ["items"]}}
        consumer = {"audiences": audiences, "totals": [["month"]]}
        books.product(
            "p", "book", "reports/{audience}.csv", consumer, period="month", variance={"total": "10%"}
        )
        books.write("governance/policy.yaml", {"signatories": {"medium": 2}})
        books.write("governance/owners.yaml", {"owners": {"team:tests": {"file": "alerts.jsonl"}}})
        books.write("assay.yaml", {"storage": {"keep_versions": "1d"}})
        books.edit("datasets/book_bronze.yaml", "contract:", "owner: team:tests\ncontract:")
        books.land("book/10.csv", OCTOBER_FILE)
        books.land("book/11.csv", f"month,desk,amt / {NOVEMBER},north,150.00 / {NOVEMBER},south,50.00")
        for name, identity in _PEOPLE.items():
            books.do("keygen", identity, "--role", "signatory", "--out", books.key(name))
        books.do("register")
        assert books.decide().verdict == "PASS"
        return books

    def key(self, name):
        return self.root / ".keys" / f"{name}.key"

    def do(self, *words):
        said = self.assay(*words)
        assert said.code == 0, said.out + said.err
        return said

    def decide(self):
        """As `assay run`, without the time that Dagster takes."""
        self.run()
        return certify(self.workspace, "p").decision

    def sign(self, who, *more, command="close", period=OCTOBER):
        return self.assay(command, "p", "--period", period, "--key", self.key(who), "--yes", *more)

    def period(self, name=OCTOBER):
        return next(
            each for each in self.do("periods", "p", "--json").json["periods"] if each["period"] == name
        )

    def state(self, name=OCTOBER):
        period = self.period(name)
        return period["state"], period["revision"]

    def correct(self, old="0.90", new="0.91"):
        self.land("book/10.csv", OCTOBER_FILE.replace(old, new))
        return self.decide()

    def fill_form(self, conditions):
        """Makes the report a form, with a total in each of these cells."""
        (self.root / "form.xlsx").write_bytes(form())
        cells = {cell: {"measure": "total", "where": where} for cell, where in conditions.items()}
        template = {"file": "form.xlsx", "cells": cells}
        self.product("p", "book", "reports/p.xlsx", {"template": template}, period="month")

    def alerts(self):
        return [json.loads(line) for line in (self.root / "alerts.jsonl").read_text().splitlines()]
