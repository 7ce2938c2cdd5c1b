"""`shadowlane sql`."""

from shadowlane.cli.output import Output, plain_table
from shadowlane.cli.reading import reading
from shadowlane.config.service import Config


def sql(config: Config, query: str, output: Output) -> None:
    with reading(config) as reader:
        names, rows = reader.table(query)
    if output.as_json:
        output.json([dict(zip(names, row, strict=True)) for row in rows])
    else:
        output.text(plain_table(names, rows))
