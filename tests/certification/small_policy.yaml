# A policy for tests of the evaluator itself: quick to decide under, and apart from Assay's default.
# It uses only keys of the first release. The decisions in decisions/ hold its hash, so it never changes.
id: synthetic-policy
version: 1
targets: {low: T2, medium: T2, high: T3, critical: T4}
required_gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
decision_max_age: 24h
evidence_max_age: 30d
approval_max_length: 366d
exceptions: {max_tier: T3, max_length: 90d, on_expiry: block}
operations: {window: 7d, min_runs: 20, max_runtime: 2h, freshness: 7d, anomaly_threshold: "0.5"}
assurance: {monitor_recency: 15m, drill_max_age: 180d, open_incident_withholds: T2}

checks:
  registration.lineage:
    tier: T1
    gates: [intermediate_to_mart]
    counts: undeclared inputs
    failure: unproven
    artifacts: [definition]
    remedy: Declare the inputs.
  structure.quarantine:
    tier: T2
    gates: [staging_to_intermediate]
    counts: quarantined rows
    failure: fault
    artifacts: [measurement]
    remedy: Replay the rows.
  movement.inventory:
    tier: T2
    gates: [source_to_staging]
    counts: files that are not loaded
    failure: fault
    artifacts: [measurement]
    both_ends: true
    remedy: Load the files.
  movement.records:
    tier: T2
    gates: [source_to_staging]
    counts: rows missing or extra
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    remedy: Load the delivery again.
  movement.watermark:
    tier: T2
    gates: [intermediate_to_mart]
    counts: inputs that changed
    failure: unproven
    artifacts: [measurement]
    remedy: Build it again.
  fidelity.measures:
    tier: T2
    gates: [intermediate_to_mart]
    counts: totals that differ
    failure: fault
    artifacts: [measurement, sample]
    needs_rows: true
    both_ends: true
    remedy: Mend the join.
  operations.freshness:
    tier: T2
    gates: [source_to_staging]
    counts: late deliveries
    failure: breach
    artifacts: [measurement]
    remedy: Ask the source.
  consumer.labels:
    tier: T2
    gates: [mart_to_consumer]
    counts: wrong labels
    failure: fault
    artifacts: [measurement]
    remedy: Mend the labels.
  consumer.metrics:
    tier: T3
    gates: [mart_to_consumer]
    counts: metrics that differ
    failure: fault
    artifacts: [measurement]
    contract_tolerance: true
    remedy: Mend the metric.
  consumer.figures:
    tier: T3
    gates: [mart_to_consumer]
    counts: figures that differ
    failure: fault
    artifacts: [measurement]
    remedy: Write the report again.
  governance.retention:
    tier: T3
    counts: tables with too little history
    failure: breach
    artifacts: [definition]
    remedy: Keep more history.
  assurance.run_history:
    tier: T4
    counts: datasets with no run
    failure: unproven
    artifacts: [run_history]
    remedy: Run them.
  assurance.monitoring:
    tier: T4
    counts: silent monitors
    failure: unproven
    artifacts: [monitor_results]
    needs_rows: true
    remedy: Start the monitors.
  assurance.routing:
    tier: T4
    counts: owners with no route
    failure: unproven
    artifacts: [routing_policy]
    remedy: Add the routes.
  assurance.incident:
    tier: T4
    counts: missing steps
    failure: unproven
    artifacts: [incident_record]
    remedy: Hold a drill.
