-- What users query: current runs only, each row once, and NULL where there is no value.

CREATE OR REPLACE VIEW runs AS
SELECT run, generation, if(run = 'live', NULL, finished_at) AS finished_at
FROM run_rows FINAL;

CREATE OR REPLACE VIEW decisions AS
SELECT
    toString(r.run) AS run,
    toString(r.scenario) AS scenario,
    lower(leftPad(hex(toUnixTimestamp64Milli(r.time)), 12, '0') || leftPad(hex(r.key), 16, '0')) AS decision_id,
    order_id,
    time,
    nullIf(toString(r.city), '') AS city,
    nullIf(toString(r.segment), '') AS segment,
    multiIf(r.choice = '', NULL, startsWith(r.choice, '"'), JSONExtractString(r.choice), r.choice) AS choice,
    multiIf(r.production = '', NULL, startsWith(r.production, '"'), JSONExtractString(r.production), r.production) AS production,
    nullIf(toString(r.choice_group), '') AS choice_group,
    entropy,
    near_tie,
    compared,
    diverged,
    diff_fields,
    nullIf(toString(r.error), '') AS error,
    r.latency_us / 1000 AS latency_ms,
    toString(r.mode) AS mode,
    toString(r.route) AS route,
    r.audit != 'none' AS audited,
    nullIf(toString(r.audit), 'none') AS audit_class,
    nullIf(toString(r.contracts), '') AS contracts,
    rules,
    rule_effects,
    production_rules,
    -- The bits are those of Checks, in contracts/findings.py. A check that never came leaves the state unknown.
    toBool(bitTest(r.checks, 0)) AS ruled,
    toBool(bitTest(r.checks, 1)) AS agent_breach,
    toBool(bitTest(r.checks, 2)) AS production_breach,
    toBool(bitTest(r.checks, 3)) AS rule_unknown,
    toBool(bitTest(r.checks, 4)) AS conflict,
    toBool(bitTest(r.checks, 5)) AS out_of_bounds,
    toBool(bitTest(r.checks, 6)) AS uncovered,
    toBool(bitTestAny(r.checks, 8, 11)) AS acted,
    toBool(bitTest(r.checks, 9)) AS state_violation,
    toBool(bitTestAny(r.checks, 10, 11)) AS state_unknown,
    findings,
    nullIf(toString(r.agent_version), '') AS agent_version,
    policy_version,
    node,
    nullIf(r.trace_id, '') AS trace_id,
    evaluated_at,
    stored_at
FROM decision_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);

CREATE OR REPLACE VIEW audits AS
SELECT
    toString(r.run) AS run,
    toString(r.scenario) AS scenario,
    lower(leftPad(hex(toUnixTimestamp64Milli(r.time)), 12, '0') || leftPad(hex(r.key), 16, '0')) AS decision_id,
    order_id,
    time,
    nullIf(toString(r.city), '') AS city,
    nullIf(toString(r.segment), '') AS segment,
    if(r.event = '', 'warm', 'hot') AS tier,
    toString(r.audit) AS audit_class,
    weight,
    multiIf(r.choice = '', NULL, startsWith(r.choice, '"'), JSONExtractString(r.choice), r.choice) AS choice,
    multiIf(r.production = '', NULL, startsWith(r.production, '"'), JSONExtractString(r.production), r.production) AS production,
    entropy,
    diverged,
    nullIf(toString(r.error), '') AS error,
    nullIf(r.error_detail, '') AS error_detail,
    lower(leftPad(hex(r.context_digest), 16, '0')) AS context_digest,
    cited_rules,
    nullIf(r.rule_trace, '') AS rule_trace,
    nullIf(r.event, '') AS event,
    nullIf(r.answer, '') AS answer,
    nullIf(r.diff, '') AS diff,
    truncated,
    held AS awaits_archive,
    generation,
    stored_at
FROM audit_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);

CREATE OR REPLACE VIEW windows AS
SELECT
    toString(r.run) AS run,
    toString(r.scenario) AS scenario,
    minute,
    nullIf(toString(r.city), '') AS city,
    nullIf(toString(r.segment), '') AS segment,
    toString(r.timing) AS timing,
    evaluated,
    agent_errors,
    compared,
    diverged,
    near_ties,
    entropy_count,
    entropy_sum,
    entropy_squares,
    latency_count,
    latency_sum_us,
    ruled,
    breaches,
    rule_unknown,
    acted,
    violations,
    state_unknown,
    closed_at
FROM window_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);

CREATE OR REPLACE VIEW totals AS
SELECT
    toString(r.run) AS run,
    toString(r.scenario) AS scenario,
    sum(r.rejected + r.duplicate + r.skipped + r.shed + r.evaluated) AS read,
    sum(r.rejected) AS rejected,
    sum(r.duplicate) AS duplicates,
    sum(r.skipped + r.shed) AS skipped,
    sum(r.evaluated) AS evaluated,
    sum(r.shed) AS shed,
    sum(r.orphan) AS orphans,
    sum(r.lost) AS lost
FROM tally_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs)
GROUP BY r.run, r.scenario;

CREATE OR REPLACE VIEW dead_letters AS
SELECT toString(r.run) AS run, toString(r.scenario) AS scenario, source, offset, cause, detail, payload, stored_at
FROM dead_letter_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);

CREATE OR REPLACE VIEW findings AS
SELECT
    run, scenario, decision_id, order_id, time, city, segment, route,
    arrayJoin(if(f.side = 'both', ['agent', 'production'], [f.side])) AS side,
    f.kind AS kind,
    f.contract AS contract,
    nullIf(f.target, '') AS target,
    nullIf(f.expected, '') AS expected,
    nullIf(f.actual, '') AS actual,
    f.difference AS difference,
    f.detail AS detail
FROM decisions ARRAY JOIN findings AS f;

CREATE OR REPLACE VIEW contracts AS
SELECT toString(r.run) AS run, toString(r.scenario) AS scenario, snapshot, file, text, stored_at
FROM contract_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);
