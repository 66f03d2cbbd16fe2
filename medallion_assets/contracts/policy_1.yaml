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
  movement.coverage: null
  fidelity.ties: null
  fidelity.breaks: null
  # It knew no models and no reconciliations.
  registration.lineage:
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  structure.schema:
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  structure.keys:
    gates: [staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  movement.watermark:
    gates: [staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  operations.failure_rate:
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  operations.runtime:
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  operations.retries:
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  operations.recovery:
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
  structure.required:
    remedy: Replace the delivery that holds the NULLs, or rebuild the table if it was changed from outside.
    gates: [source_to_staging, staging_to_intermediate]
  structure.rules:
    gates: [source_to_staging, staging_to_intermediate]
  movement.content:
    gates: [source_to_staging, staging_to_intermediate]
  movement.balance:
    gates: [staging_to_intermediate, intermediate_to_mart]
  fidelity.amounts:
    remedy: Compare the totals in the artifact, then load the delivery again or rebuild the table.
    gates: [source_to_staging, staging_to_intermediate]
  fidelity.null_inputs:
    gates: [intermediate_to_mart]
  fidelity.measures:
    gates: [intermediate_to_mart]
  fidelity.groups:
    remedy: Check the mart's joins and filters, then rebuild it with `assay run --rebuild`.
    gates: [intermediate_to_mart]
