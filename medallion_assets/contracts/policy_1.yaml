# Version 1 of the default policy, as its differences from default_policy.yaml. A null takes a key away.
# It stays in force for a project whose registry pins it, until `assay register` is run again.
version: 1
continues: null
self_approval: null
checks:
  structure.audiences: null
  structure.quarantine:
    remedy: See `assay quarantine`, then replay or dismiss the rows, or ask for an exception.
  fidelity.currencies: null
  fidelity.filters: null
  fidelity.windows: null
  movement.ordering: null
  movement.late_arrivals: null
  operations.volume: null
  operations.backfill: {counts: rows that differ from a full rebuild}
