validate:
  $: [datasets, faults, metric_contracts, products]
validate, with faults:
  $: [error, faults, remedy]
  $.faults[]: [file, line, message]
files list:
  $: [files]
  $.files[]: [business_date, dataset, delivery_id, dialect, file, reason, rows_loaded, rows_open, rows_quarantined,
    rows_read, rows_skipped, sha256, status]
  $.files[].dialect: [columns, date_order, date_system, decimal, delimiter, encoding, gzip, header_row, id, quote,
    sheet, timezone, version]
  $.files[].dialect.columns: [account_id, amount, balance, branch_id, changed_at, channel, code, fee_id, minor_units,
    op, payment_id, product, rate, region, value_date, waived]
  $.files[].dialect.columns.account_id: [header, position]
  $.files[].dialect.columns.amount: [header, position]
  $.files[].dialect.columns.balance: [header, position]
  $.files[].dialect.columns.branch_id: [header, position]
  $.files[].dialect.columns.changed_at: [header, position]
  $.files[].dialect.columns.channel: [header, position]
  $.files[].dialect.columns.code: [header, position]
  $.files[].dialect.columns.fee_id: [header, position]
  $.files[].dialect.columns.minor_units: [header, position]
  $.files[].dialect.columns.op: [header, position]
  $.files[].dialect.columns.payment_id: [header, position]
  $.files[].dialect.columns.product: [header, position]
  $.files[].dialect.columns.rate: [header, position]
  $.files[].dialect.columns.region: [header, position]
  $.files[].dialect.columns.value_date: [header, position]
  $.files[].dialect.columns.waived: [header, position]
  $.files[].dialect.date_order: []
  $.files[].dialect.decimal: [amount, balance, rate]
quarantine list:
  $: [rows]
  $.rows[]: [dataset, file, raw, reasons, row]
  $.rows[].reasons[]: [column, reason, value]
explain:
  $: [decisions]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, narrative, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.decisions[].triggers[]: [after, before, detected_at, kind, schema_version, subject]
history:
  $: [damage, decisions]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.decisions[].triggers[]: [after, before, detected_at, kind, schema_version, subject]
diff:
  $: [diffs]
  $.diffs[]: [changes, from, product, to, triggers]
  $.diffs[].changes[]: [after, aspect, before, subject]
  $.diffs[].from: [bundle_sha256, decided_verdict, evaluated_at, labels, sequence, tier, valid_until, verdict]
  $.diffs[].to: [bundle_sha256, decided_verdict, evaluated_at, labels, sequence, tier, valid_until, verdict]
  $.diffs[].triggers[]: [after, before, detected_at, kind, schema_version, subject]
verify:
  $: [authenticated, bundle_sha256, conclusion, decisions, ok, steps]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.decisions[].triggers[]: [after, detected_at, kind, schema_version, subject]
  $.steps[]: [detail, name, outcome]
register:
  $: [changes, registry]
  $.registry: [authorities_hash, policy_hash, products, schema_version]
  $.registry.products: [deposits_report, payments_report]
  $.registry.products.deposits_report: [audiences, criticality, domain, topology_hash]
  $.registry.products.deposits_report.audiences: [board, north]
  $.registry.products.payments_report: [audiences, criticality, domain, topology_hash]
  $.registry.products.payments_report.audiences: [all]
incident list:
  $: [incidents]
  $.incidents[]: [drill, id, product, steps]
  $.incidents[].steps: [acknowledged, alerted, opened, resolved]
certify, as a what-if:
  $: [decisions]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.decisions[].triggers[]: [after, before, detected_at, kind, schema_version, subject]
run, with nothing new:
  $: [datasets, decisions]
  $.datasets[]: [dataset, problems, status, summary, warnings]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.decisions[].triggers[]: [after, detected_at, kind, schema_version, subject]
run:
  $: [datasets, decisions]
  $.datasets[]: [dataset, problems, status, summary, warnings]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.decisions[].triggers[]: [after, before, detected_at, kind, schema_version, subject]
run, again:
  $: [datasets, decisions]
  $.datasets[]: [dataset, problems, status, summary, warnings]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
certify:
  $: [decisions]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
status:
  $: [datasets, decisions, next, products]
  $.datasets[]: [balance, controls, dataset, note, rows, state, version]
  $.datasets[].balance: [amounts, rows]
  $.datasets[].balance.amounts: [amount, balance]
  $.datasets[].balance.amounts.amount: [filtered, in, published, quarantined, repeated, superseded]
  $.datasets[].balance.amounts.balance: [filtered, in, published, quarantined, repeated, superseded]
  $.datasets[].balance.rows: [filtered, in, published, quarantined, repeated, superseded]
  $.datasets[].controls[]: [check, detail, examined, observed, status, tolerance, upstream]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.products[]: [next, note, product, tier, valid_until, verdict]
query:
  $[]: [accounts, balance, region]
quarantine replay:
  $: [action, dataset, summary]
quarantine dismiss:
  $: [action, dataset, summary]
files replace:
  $: [action, dataset, summary]
files withdraw:
  $: [action, dataset, summary]
incident drill:
  $: [drill, id, product, steps]
  $.steps: [alerted, opened]
incident open:
  $: [drill, id, product, steps]
  $.steps: [alerted, opened]
demo:
  $: [datasets, decisions]
  $.datasets[]: [dataset, problems, status, summary, warnings]
  $.decisions[]: [bundle, bundle_sha256, decided_verdict, evaluated_at, findings, gates, labels, next_tier_needs,
    product, run_id, sequence, target_tier, tier, tier_without_exceptions, triggers, valid_until, verdict, weakest_gate]
  $.decisions[].findings[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier, verdict]
  $.decisions[].gates[]: [balance, downstream, id, kind, own_tier, own_verdict, owner, tier, upstream, verdict]
  $.decisions[].gates[].balance: [filtered, incoming, published, quarantined, repeated, superseded]
  $.decisions[].next_tier_needs[]: [check, code, expected, gate, impact, message, observed, owner, remedy, tier,
    verdict]
  $.decisions[].triggers[]: [after, detected_at, kind, schema_version, subject]
