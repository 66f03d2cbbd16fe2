"""Bank statements in camt.053, MT940 and BAI2, which all give the same columns.

Each format has a parser that yields what `entries` defines, and `statement_source` does the rest for all
three. A statement that does not add up, or that is cut short, rejects its file.

It may import the rest of `sources`, and `lakehouse`.
"""
