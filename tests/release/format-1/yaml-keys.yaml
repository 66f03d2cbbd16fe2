authorities:
- keys: [schema_version, schema_version=1, authorities]
  required: []
authorities.authorities[]:
- keys: [identity, kind, kind=human, kind=agent, kind=host, public_key, roles, roles=sme, roles=policy_authority,
    roles=owner, domain, synthetic]
  required: [identity, kind, public_key]
dataset:
- keys: [contract, target, owner, description]
  required: [contract, target]
- keys: [semantic_spec, owner, description]
  required: [semantic_spec]
dataset.contract:
- keys: [columns, primary_keys, schema_mode, schema_mode=strict, schema_mode=additive, schema_mode=rescue, as_of,
    timezone, two_digit_year_start, control_totals, ready_marker, skip_rows_where, csv_options, xlsx_options, source_id,
    source_system, format, format=csv, format=xlsx, format=table, format=static, landing_path, table_options, static_options,
    delivery, delivery=changes, delivery=snapshot, expect, changed_file, changed_file=hold, changed_file=replace,
    changed_file=new_delivery, max_quarantined, max_deleted, quality, allow_empty]
  required: []
dataset.contract.columns.*:
- keys: [type, mandatory, aliases, format, position, description]
  required: []
dataset.contract.as_of:
- keys: [pattern, format]
  required: []
dataset.contract.control_totals:
- keys: [sidecar, row_count, sums]
  required: []
dataset.contract.csv_options:
- keys: [header, header_row, skip_footer, skip_rows_where, decimal, decimal=., 'decimal=,', date_order, date_order=day_first,
    date_order=month_first, null_values, true_values, false_values, trim, delimiter, encoding, quote, escape]
  required: []
dataset.contract.xlsx_options:
- keys: [header, header_row, skip_footer, skip_rows_where, decimal, decimal=., 'decimal=,', date_order, date_order=day_first,
    date_order=month_first, null_values, true_values, false_values, trim, sheet, range]
  required: []
dataset.contract.table_options:
- keys: [source_table, external]
  required: [source_table]
dataset.contract.static_options:
- keys: [rows]
  required: [rows]
dataset.contract.expect:
- keys: [every, every=day, every=business_day, every=week, every=month, every=once, by, lag, timezone, holidays,
    since]
  required: [every]
dataset.contract.quality[]:
- keys: [rule, rule=not_null, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, column,
    columns]
  required: [rule]
- keys: [rule, rule=unique, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, nulls,
    nulls=pass, nulls=fail, column, columns]
  required: [rule]
- keys: [rule, rule=accepted_values, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn,
    nulls, nulls=pass, nulls=fail, column, values]
  required: [rule, column, values]
- keys: [rule, rule=range, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, nulls, nulls=pass,
    nulls=fail, column, min, max]
  required: [rule, column]
- keys: [rule, rule=pattern, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, nulls,
    nulls=pass, nulls=fail, column, pattern]
  required: [rule, column, pattern]
- keys: [rule, rule=length, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, nulls,
    nulls=pass, nulls=fail, column, min, max]
  required: [rule, column]
- keys: [rule, rule=not_in_future, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn,
    nulls, nulls=pass, nulls=fail, column]
  required: [rule, column]
- keys: [rule, rule=references, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, nulls,
    nulls=pass, nulls=fail, column, columns, table, to]
  required: [rule, table]
- keys: [rule, rule=row_count, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, min,
    max]
  required: [rule]
- keys: [rule, rule=expression, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, nulls,
    nulls=pass, nulls=fail, sql]
  required: [rule, sql]
- keys: [rule, rule=iban, rule=bic, rule=lei, rule=isin, rule=currency, rule=country, name, on_failure, on_failure=quarantine,
    on_failure=reject, on_failure=warn, nulls, nulls=pass, nulls=fail, column]
  required: [rule, column]
- keys: [rule, rule=balanced, name, on_failure, on_failure=quarantine, on_failure=reject, on_failure=warn, group_by,
    column, debit, credit]
  required: [rule]
dataset.target:
- keys: [stage, stage=bronze, stage=silver, catalog, schema, dataset_name, path, state_model, state_model=append,
    state_model=latest, state_model=scd2, sequence_by, delete_when, tracked_columns, first_version_from, first_version_from=first_event,
    first_version_from=beginning, rename, derived, filter, max_deleted]
  required: [stage]
dataset.semantic_spec:
- keys: [source_table, history, history=current, history=all, joins, dimensions, filters, measures, description,
    name, catalog, schema, path, shared_measures, measure_refs, materialization, materialization=table, materialization=view,
    controls, allow_empty]
  required: [source_table, name]
dataset.semantic_spec.joins[]:
- keys: [table, condition, type, type=left, type=inner, cardinality, cardinality=many_to_one, cardinality=one_to_one,
    cardinality=one_to_many, cardinality=many_to_many, unmatched, unmatched=fail, unmatched=allow, as_of, history,
    history=current, history=all]
  required: [table, condition]
dataset.semantic_spec.dimensions[]:
- keys: [name, label, description, classification, classification=public, classification=internal, classification=confidential,
    classification=restricted, expression]
  required: [name, expression]
dataset.semantic_spec.measures[]:
- keys: [name, label, description, classification, classification=public, classification=internal, classification=confidential,
    classification=restricted, expression, ratio, scale, unit, nulls, nulls=fail, nulls=allow]
  required: [name]
dataset.semantic_spec.shared_measures[]:
- keys: [name, label, description, classification, classification=public, classification=internal, classification=confidential,
    classification=restricted, expression, ratio, scale, unit, nulls, nulls=fail, nulls=allow]
  required: [name]
dataset.semantic_spec.controls[]:
- keys: [name, sql, source, target, tolerance, blocking]
  required: [name]
metric:
- keys: [source_table, history, history=current, history=all, joins, dimensions, filters, measures, description,
    metric_contract, version, grain, tolerance, expect]
  required: [source_table, metric_contract, version]
metric.joins[]:
- keys: [table, condition, type, type=left, type=inner, cardinality, cardinality=many_to_one, cardinality=one_to_one,
    cardinality=one_to_many, cardinality=many_to_many, unmatched, unmatched=fail, unmatched=allow, as_of, history,
    history=current, history=all]
  required: [table, condition]
metric.dimensions[]:
- keys: [name, label, description, classification, classification=public, classification=internal, classification=confidential,
    classification=restricted, expression]
  required: [name, expression]
metric.measures[]:
- keys: [name, label, description, classification, classification=public, classification=internal, classification=confidential,
    classification=restricted, expression, ratio, scale, unit, nulls, nulls=fail, nulls=allow]
  required: [name]
owners:
- keys: [owners, default]
  required: []
owners.owners.*:
- keys: [webhook, file]
  required: []
owners.default:
- keys: [webhook, file]
  required: []
policy:
- keys: [schema_version, schema_version=1, id, version, targets, required_gates, required_gates=source_to_staging,
    required_gates=staging_to_intermediate, required_gates=intermediate_to_mart, required_gates=mart_to_consumer,
    blocked, decision_max_age, evidence_max_age, approval_max_length, exceptions, operations, assurance, source_revisions,
    checks]
  required: []
policy.exceptions:
- keys: [max_tier, max_tier=T0, max_tier=T1, max_tier=T2, max_tier=T3, max_tier=T4, max_length, on_expiry, on_expiry=block,
    on_expiry=downgrade]
  required: []
policy.operations:
- keys: [window, min_runs, max_runtime, freshness, anomaly_threshold]
  required: []
policy.assurance:
- keys: [monitor_recency, drill_max_age, open_incident_withholds, open_incident_withholds=T0, open_incident_withholds=T1,
    open_incident_withholds=T2, open_incident_withholds=T3, open_incident_withholds=T4]
  required: []
policy.checks.*:
- keys: [tier, tier=T0, tier=T1, tier=T2, tier=T3, tier=T4, gates, gates=source_to_staging, gates=staging_to_intermediate,
    gates=intermediate_to_mart, gates=mart_to_consumer, counts, tolerance, contract_tolerance, failure, failure=fault,
    failure=breach, failure=unproven, artifacts, needs_rows, both_ends, remedy]
  required: []
product:
- keys: [product, purpose, owner, steward, domain, criticality, criticality=low, criticality=medium, criticality=high,
    criticality=critical, classification, retention, mart, metric_contract, consumer]
  required: [product, owner, mart, consumer]
product.consumer:
- keys: [path, audiences, managed]
  required: [path]
product.consumer.audiences.*:
- keys: [rows, hide, clearance, clearance=public, clearance=internal, clearance=confidential, clearance=restricted]
  required: []
settings:
- keys: [storage, engine, schedules, sensors, limits, defaults, shared_measures, synthetic]
  required: []
settings.storage:
- keys: [root, keep_versions]
  required: []
settings.engine:
- keys: [master, remote, jars, conf]
  required: []
settings.schedules[]:
- keys: [name, cron, timezone, select]
  required: [name, cron]
settings.sensors:
- keys: [interval_seconds, settle_seconds, retries]
  required: []
settings.limits:
- keys: [max_field_bytes, max_record_bytes, max_columns, max_gzip_bytes, max_workbook_bytes, max_shared_text_bytes,
    max_compression_ratio]
  required: []
settings.defaults:
- keys: [csv_options, xlsx_options, timezone, two_digit_year_start, schema_mode, schema_mode=strict, schema_mode=additive,
    schema_mode=rescue, changed_file, changed_file=hold, changed_file=replace, changed_file=new_delivery, max_quarantined]
  required: []
settings.defaults.csv_options:
- keys: [header, header_row, skip_footer, skip_rows_where, decimal, decimal=., 'decimal=,', date_order, date_order=day_first,
    date_order=month_first, null_values, true_values, false_values, trim, delimiter, encoding, quote, escape]
  required: []
settings.defaults.xlsx_options:
- keys: [header, header_row, skip_footer, skip_rows_where, decimal, decimal=., 'decimal=,', date_order, date_order=day_first,
    date_order=month_first, null_values, true_values, false_values, trim, sheet, range]
  required: []
settings.shared_measures[]:
- keys: [name, label, description, classification, classification=public, classification=internal, classification=confidential,
    classification=restricted, expression, ratio, scale, unit, nulls, nulls=fail, nulls=allow]
  required: [name]
