"""The facts that make up a product's fingerprint. None of them needs Spark or reads a row.

Bundles store them, so a change to a subject's name or to what is hashed reopens every decision.

Of `assurance`, it may import `governance`, `gate_chain`, `stage_kinds` and `short_hashes`.
"""
