# Assay's default certification policy. A project changes any part of it in governance/policy.yaml,
# which is merged over this file key by key; after a change, run `assay register` again.
# Registries pin all of it but these comments. Each difference from version 1 is undone in policy_1.yaml.
id: assay-default
version: 2
continues: assay-default@1  # its exceptions still count; not so for a policy with its own id or version

targets: {low: T2, medium: T2, high: T3, critical: T4}
required_gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer]
blocked: {}                 # product: reason
source_revisions: {}        # name: revision; a change reopens certification

decision_max_age: 24h
evidence_max_age: 30d       # unchanged data is measured again after this long
approval_max_length: 366d
self_approval: label        # or forbid
signatories: {low: 1, medium: 1, high: 2, critical: 2}  # the people who close a period

exceptions:
  max_tier: T3
  max_length: 90d
  on_expiry: block          # or downgrade, which gives EXPIRED

operations:
  window: 7d
  min_runs: 20              # rates divide by at least this many runs
  max_runtime: 2h
  freshness: 7d             # for a source whose contract sets no deadline
  anomaly_threshold: "0.5"  # a delivery's size, off the recent median

assurance:
  monitor_recency: 15m
  drill_max_age: 180d
  open_incident_withholds: T2

# A check passes when its observed value is at most its tolerance, which is 0 unless given.
# With no `gates`, it is made once for the product and counts on every gate.
# A gate with a role, as those of models and reconciliations have, goes by its role and not by its kind.
# failure: fault     the data or the access is wrong: BLOCKED, whatever the target tier
#          breach    a duty was not met: BLOCKED, if the target tier needs the check
#          unproven  nothing is known to be wrong, but proof is lacking: NOT_PROVEN
# With `blocking: false`, a failure is only a note on the decision.
checks:
  # T1: the product and its lineage are known
  registration.product:
    tier: T1
    counts: missing facts about the product
    failure: unproven
    artifacts: [definition]
    remedy: State the purpose of the product.
  registration.lineage:
    tier: T1
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: inputs that differ from the declared lineage
    failure: unproven
    artifacts: [definition]
    remedy: Run `assay run`, so that the dataset is built from the inputs it declares.

  # T2: structure
  structure.schema:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: columns that differ from the contract
    failure: fault
    artifacts: [measurement]
    remedy: Bring the table and its contract into line, then rebuild it with `assay run --rebuild`.
  structure.required:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, model_input, model_lookup]
    counts: NULLs in mandatory or key columns
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    remedy: >-
      Replace the delivery that holds the NULLs, or load what a model's lookup lacks. Rebuild a table that was
      changed from outside.
  structure.rules:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, model_input, model_lookup]
    counts: published rows that break a quality rule
    failure: fault
    artifacts: [measurement]
    remedy: Correct the data or the rule, then rebuild the table with `assay run --rebuild`.
  structure.keys:
    tier: T2
    gates: [staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: duplicates of the key or grain
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    remedy: Correct the declared key or grain, or rebuild the table with `assay run --rebuild`.
  structure.quarantine:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate]
    counts: open quarantined rows
    failure: fault
    artifacts: [measurement]
    remedy: >-
      See `assay quarantine`. Load a corrected file with `assay files replace`, replay or dismiss rows of
      Bronze, or ask for an exception.
  structure.audiences:
    tier: T2
    gates: [mart_to_consumer]
    counts: audiences that match no row
    failure: unproven
    artifacts: [measurement]
    remedy: Correct the audience's `rows`, or say that it may be empty with `allow_empty`.

  # T2: movement
  movement.inventory:
    tier: T2
    gates: [source_to_staging]
    counts: landing files that are rejected, held or not loaded
    failure: fault
    artifacts: [measurement]
    both_ends: true
    remedy: See `assay files`, then load, replace or withdraw each file.
  movement.completeness:
    tier: T2
    gates: [source_to_staging]
    counts: business dates with no delivery
    failure: fault
    artifacts: [measurement]
    remedy: Ask the source for the missing deliveries, and load them with `assay run`.
  movement.records:
    tier: T2
    gates: [source_to_staging]
    counts: rows missing or extra
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    remedy: Find what changed the Bronze table, and load the affected deliveries again.
  movement.content:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, model_input, model_lookup]
    counts: deliveries or rows whose content differs
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    remedy: Find what changed the table or the file, then load the delivery again or rebuild the table.
  movement.watermark:
    tier: T2
    gates: [staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: inputs or definitions that changed since the build
    failure: unproven
    artifacts: [measurement]
    remedy: Run `assay run` to bring the dataset up to date.
  movement.keys:
    tier: T2
    gates: [staging_to_intermediate]
    counts: keys lost or invented
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    both_ends: true
    remedy: Rebuild the table with `assay run --rebuild`.
  movement.intervals:
    tier: T2
    gates: [staging_to_intermediate]
    counts: history intervals that overlap or are malformed
    failure: fault
    artifacts: [measurement]
    remedy: Rebuild the table with `assay run --rebuild`.
  movement.balance:
    tier: T2
    gates: [staging_to_intermediate, intermediate_to_mart, model_input, reconciliation_side]
    counts: rows unaccounted for
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    both_ends: true
    remedy: Find the join or the outside write that loses or adds rows, then rebuild the table.
  movement.ordering:
    tier: T2
    gates: [staging_to_intermediate]
    counts: keys whose rows are not in the stated order
    failure: fault
    artifacts: [measurement]
    remedy: Rebuild the table with `assay run --rebuild`.
  movement.late_arrivals:
    tier: T2
    gates: [staging_to_intermediate]
    counts: late events that have not taken their place
    failure: fault
    artifacts: [measurement]
    remedy: Rebuild the table with `assay run --rebuild`.
  movement.coverage:
    tier: T2
    gates: [model_input, model_lookup]
    counts: rows of a model that fall under no balance
    failure: fault
    artifacts: [measurement]
    remedy: Add a balance for those rows, or widen the `where` of one.

  # T2: transformation fidelity
  fidelity.amounts:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, model_input]
    counts: money columns out of balance
    failure: fault
    artifacts: [measurement]
    remedy: Compare the totals in the artifact, then load the delivery again, correct the model or rebuild the table.
  fidelity.cardinality:
    tier: T2
    gates: [intermediate_to_mart]
    counts: rows or keys that a join multiplies
    failure: fault
    artifacts: [measurement]
    both_ends: true
    remedy: Join on a key that is unique on the joined side, or remove the duplicates there.
  fidelity.coverage:
    tier: T2
    gates: [intermediate_to_mart]
    counts: rows with no match in a join
    failure: fault
    artifacts: [measurement]
    both_ends: true
    remedy: Load the missing dimension rows, or correct the join.
  fidelity.null_inputs:
    tier: T2
    gates: [intermediate_to_mart, model_input, reconciliation_side]
    counts: NULL inputs to a measure
    failure: fault
    artifacts: [measurement]
    both_ends: true
    remedy: Correct the source rows, or say in the measure what a NULL counts as.
  fidelity.groups:
    tier: T2
    gates: [intermediate_to_mart, model_input, reconciliation_side]
    counts: groups on one side only
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    both_ends: true
    remedy: Check the dataset's joins and filters, then rebuild it with `assay run --rebuild`.
  fidelity.measures:
    tier: T2
    gates: [intermediate_to_mart, reconciliation_side]
    counts: groups whose measures differ
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    both_ends: true
    remedy: Check the mart's joins and measures, then rebuild it with `assay run --rebuild`.
  fidelity.currencies:
    tier: T2
    gates: [intermediate_to_mart, model_input, reconciliation_side]
    counts: groups in which a measure mixes currencies or is not in its unit
    failure: fault
    artifacts: [measurement]
    remedy: Group by the currency, pick one currency, or multiply by a rate.
  fidelity.filters:
    tier: T2
    gates: [staging_to_intermediate, intermediate_to_mart, reconciliation_side]
    counts: losses that the filters do not explain
    failure: fault
    artifacts: [measurement]
    both_ends: true
    remedy: Correct the filter, or the rows for which it is NULL. Rebuild a table that was changed from outside.
  fidelity.windows:
    tier: T2
    gates: [intermediate_to_mart]
    counts: time windows whose rows or sums differ
    failure: fault
    artifacts: [measurement]
    both_ends: true
    remedy: Compare the windows in the artifact, then rebuild the mart with `assay run --rebuild`.
  fidelity.ties:
    tier: T2
    gates: [model_input, model_lookup]
    counts: other results that the same inputs can give
    failure: fault
    artifacts: [measurement]
    remedy: Order each window, limit and `max_by` of the model by columns that leave no ties.
  fidelity.controls:
    tier: T2
    gates: [intermediate_to_mart]
    counts: blocking SQL controls that fail
    failure: fault
    artifacts: [measurement]
    remedy: Look at the rows that the control returns, and correct the data or the control.
  fidelity.breaks:
    tier: T2
    gates: [reconciliation_breaks]
    counts: breaks
    failure: fault
    artifacts: [measurement]
    needs_rows: true
    both_ends: true
    remedy: See the groups with `assay explain`. Correct the side that is wrong, or ask for an exception.

  # T2: operations
  operations.freshness:
    tier: T2
    gates: [source_to_staging]
    counts: seconds past the delivery deadline
    failure: breach
    artifacts: [measurement, run_history]
    remedy: Ask the source for the late delivery, and load it with `assay run`.
  operations.volume:
    tier: T2
    gates: [source_to_staging]
    counts: deliveries of unusual size
    failure: breach
    blocking: false
    artifacts: [measurement, run_history]
    remedy: Ask the source whether the delivery is whole, then replace or withdraw it with `assay files`.
  operations.idempotency:
    tier: T2
    gates: [source_to_staging]
    counts: deliveries applied more than once
    failure: fault
    artifacts: [measurement, run_history]
    remedy: Withdraw or replace the repeated delivery with `assay files`.
  operations.backfill:
    tier: T2
    gates: [staging_to_intermediate]
    counts: rows that no live Bronze row bears out
    failure: fault
    artifacts: [measurement]
    remedy: Rebuild the table with `assay run --rebuild`.
  operations.failure_rate:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: share of runs that failed
    tolerance: "0.25"
    failure: breach
    artifacts: [run_history]
    remedy: Remove the cause of the repeated failures; the rate falls as runs succeed.
  operations.runtime:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: share of runs that were slow
    tolerance: "0.25"
    failure: breach
    artifacts: [run_history]
    remedy: Give the engine more resources, or have the policy's `max_runtime` reviewed.
  operations.retries:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: share of runs that were retries
    tolerance: "0.25"
    failure: breach
    artifacts: [run_history]
    remedy: Remove the cause of the repeated retries.
  operations.recovery:
    tier: T2
    gates: [source_to_staging, staging_to_intermediate, intermediate_to_mart, mart_to_consumer,
            model_input, model_lookup, reconciliation_side]
    counts: failures that no later run mended
    failure: breach
    artifacts: [run_history]
    remedy: Remove the cause of the last failure, then run `assay run`.
  operations.routing:
    tier: T2
    counts: owners with no route
    failure: breach
    artifacts: [definition, routing_policy]
    remedy: Give each owner a route in governance/owners.yaml.

  # T3: consumer semantics
  consumer.figures:
    tier: T3
    gates: [mart_to_consumer]
    counts: report figures that differ from the mart
    failure: fault
    artifacts: [report_readback]
    needs_rows: true
    both_ends: true
    remedy: Publish the report again with `assay run`, and find out who changed it.
  consumer.metrics:
    tier: T3
    gates: [mart_to_consumer]
    counts: report figures that differ from the metric contract
    contract_tolerance: true
    failure: fault
    artifacts: [report_readback]
    needs_rows: true
    remedy: Make the mart calculate what the metric contract says, or have a new version approved.
  consumer.expected:
    tier: T3
    gates: [mart_to_consumer]
    counts: expected figures that the report misses
    contract_tolerance: true
    failure: fault
    artifacts: [report_readback]
    remedy: Reconcile the report with the source of the contract's `expect` figures.
  consumer.labels:
    tier: T3
    gates: [mart_to_consumer]
    counts: labels or units that differ from the metric contract
    failure: fault
    artifacts: [report_readback]
    remedy: Publish the report with the metric contract's labels and units.
  consumer.refresh:
    tier: T3
    gates: [mart_to_consumer]
    counts: report files older than the mart
    failure: unproven
    artifacts: [report_readback]
    remedy: Publish the report again from the current mart.
  consumer.relationships:
    tier: T3
    gates: [mart_to_consumer]
    counts: relationships that do not hold
    failure: fault
    artifacts: [report_readback]
    remedy: Make the joins of the mart and of the metric contract agree.
  consumer.access:
    tier: T3
    gates: [mart_to_consumer]
    counts: rows or columns that an audience must not see
    failure: fault
    artifacts: [report_readback]
    remedy: Withdraw the file from its readers, and publish it again under the audience's rules.

  # T3: governance
  governance.ownership:
    tier: T3
    counts: assets with no owner or steward
    failure: breach
    artifacts: [definition]
    remedy: Name an owner for each dataset, and a steward for the product.
  governance.classification:
    tier: T3
    counts: assets classified wrongly or not at all
    failure: breach
    artifacts: [definition]
    remedy: Classify the product at least as strictly as the data that it shows.
  governance.access:
    tier: T3
    counts: access rules that expose restricted data
    failure: fault
    artifacts: [definition]
    remedy: Hide the restricted columns from each audience that does not need them.
  governance.retention:
    tier: T3
    counts: tables that keep too little history
    failure: breach
    artifacts: [definition]
    remedy: State the product's retention, and make the tables' settings keep that much.
  governance.documentation:
    tier: T3
    counts: assets or measures with no description
    failure: breach
    artifacts: [definition]
    remedy: Describe each dataset, and label each measure.

  # T4: continuous assurance. Each duty has an artifact kind of its own.
  assurance.run_history:
    tier: T4
    counts: datasets with no recent successful run
    failure: unproven
    artifacts: [run_history]
    needs_rows: true
    remedy: Keep the pipeline running under `assay ui` or the Dagster daemon.
  assurance.monitoring:
    tier: T4
    counts: monitors with no recent result
    failure: unproven
    artifacts: [monitor_results]
    needs_rows: true
    remedy: Start the Dagster daemon with `assay ui`, and leave the sensors on.
  assurance.routing:
    tier: T4
    counts: owners with no working alert route
    failure: unproven
    artifacts: [routing_policy]
    needs_rows: true
    remedy: Give each owner an alert route in governance/owners.yaml.
  assurance.incident:
    tier: T4
    counts: missing steps of an exercised incident
    failure: unproven
    artifacts: [incident_record]
    needs_rows: true
    remedy: Run `assay incident drill`, and have the owner acknowledge and resolve it.
