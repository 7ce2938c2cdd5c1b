-- Two more routes. Adding values to an enum rewrites no data.
ALTER TABLE decision_rows MODIFY COLUMN route Enum8(
    'observed' = 0, 'unleased' = 1, 'toggled_off' = 2, 'holdout' = 3, 'late' = 4, 'failed' = 5, 'hard_rule' = 6,
    'suggested' = 7, 'executed' = 8, 'uncompared' = 9, 'withheld' = 10
);

-- A mode belongs to a version of the agent. NULL means that the version was not known.
ALTER TABLE mode_change_rows ADD COLUMN IF NOT EXISTS agent_version Nullable(String);

CREATE OR REPLACE VIEW mode_changes AS
SELECT
    toString(r.run) AS run, toString(r.scenario) AS scenario, at, city,
    toString(r.before) AS `from`, toString(r.after) AS `to`, who, reason, evidence, changed_at, agent_version
FROM mode_change_rows AS r FINAL
WHERE (r.run, r.generation) IN (SELECT run, generation FROM runs);
