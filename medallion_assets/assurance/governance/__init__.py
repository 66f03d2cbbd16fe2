"""Keys, the registry and signed records. A record or registry that can't be read is reported as a gap.

These are the project's own files, which lie beside its YAML, and so they are read with `pathlib`.

Of `assurance`, it may import `alerts`, `gate_chain` and `earlier_readings`.
"""
