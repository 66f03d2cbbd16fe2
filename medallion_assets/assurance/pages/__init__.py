"""The certificate pages and their index. They show redacted decisions, and load nothing from elsewhere.

It may import the evidence store, `certification`, and of `assurance` only `explanation` and `standing`.
"""
