-- A NULL city or segment means all.

CREATE TABLE IF NOT EXISTS alert_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    id String,
    revision UInt32,
    signal LowCardinality(String),
    city Nullable(String),
    segment Nullable(String),
    severity LowCardinality(String),
    onset DateTime64(3, 'UTC'),
    opened_at DateTime64(3, 'UTC'),
    closed_at Nullable(DateTime64(3, 'UTC')),
    closed_because Nullable(String),
    message String,
    observed Float64,
    expected Float64,
    decisions Int64
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario, id)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS mode_change_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    changed_at DateTime64(6, 'UTC'),
    at DateTime64(3, 'UTC'),
    city Nullable(String),
    before LowCardinality(String),
    after LowCardinality(String),
    who String,
    reason String,
    evidence String
)
ENGINE = ReplacingMergeTree
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario, changed_at)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- What each replay had learned by its end, for `alerts.seed`.
CREATE TABLE IF NOT EXISTS baseline_rows
(
    run LowCardinality(String),
    generation UInt64,
    scenario LowCardinality(String),
    stored_at DateTime64(6, 'UTC'),
    cold_days UInt16,
    snapshot String CODEC(NONE)
)
ENGINE = ReplacingMergeTree
PARTITION BY (generation, toYYYYMM(stored_at))
ORDER BY (run, generation, scenario)
TTL toDateTime(stored_at) + toIntervalDay(cold_days)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE OR REPLACE VIEW alerts AS
SELECT
    toString(r.run) AS run, toString(r.scenario) AS scenario, id, toString(r.signal) AS signal, city, segment,
    toString(r.severity) AS severity, onset, opened_at, closed_at, closed_because, observed, expected, decisions, message
FROM alert_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);

CREATE OR REPLACE VIEW mode_changes AS
SELECT
    toString(r.run) AS run, toString(r.scenario) AS scenario, at, city,
    toString(r.before) AS `from`, toString(r.after) AS `to`, who, reason, evidence, changed_at
FROM mode_change_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);
