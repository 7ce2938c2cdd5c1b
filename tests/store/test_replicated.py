"""No Keeper runs here, so the statements for a Replicated database are parsed and not executed."""

import re

from shadowlane.store.migrations import migrate
from tests.support.project import ROOT


class EmptyReplicatedDatabase:
    name = "replicated"

    def __init__(self):
        self.statements = []

    def rows(self, sql):
        return [{"engine": "Replicated"}] if "system.databases" in sql else [{"result": 0}] if "EXISTS" in sql else []

    def execute(self, sql, **parameters):
        self.statements += [] if parameters else [sql]


def test_every_table_of_a_replicated_database_is_replicated(store):
    migrate(database := EmptyReplicatedDatabase(), (ROOT / "schemas/clickhouse").iterdir())
    engines = {}
    for statement in database.statements:
        (row,) = store.rows("SELECT formatQuerySingleLine({text:String}) AS parsed", text=statement)
        if table := re.match(r"CREATE TABLE IF NOT EXISTS (\w+) .* ENGINE = (\w+)", row["parsed"]):
            engines[table[1]] = table[2]
    plain = store.rows("SELECT name, engine FROM system.tables WHERE database = currentDatabase() AND engine != 'View'")
    assert len(plain) > 10
    assert engines == {table["name"]: f"Replicated{table['engine']}" for table in plain}
