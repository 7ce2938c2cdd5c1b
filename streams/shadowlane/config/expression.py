"""A condition in a YAML file. Its mistakes are reported with the file's own."""

from functools import partial
from typing import Annotated, Any

from pydantic import PlainValidator

from shadowlane.expressions.nodes import MistakeError, Node


def _parse(text: Any, registered: bool) -> Node:
    from shadowlane.expressions.parser import parse_expression  # Lark is slow to import

    if not isinstance(text, str):
        raise ValueError("must be a condition in quotes, such as 'order.weight_kg > 500'")
    try:
        return parse_expression(text, registered)
    except MistakeError as error:
        line, column = error.at
        raise ValueError(f"{f'line {line}, ' * (line > 1)}column {column}: {error}") from None


Expression = Annotated[Node, PlainValidator(partial(_parse, registered=False), json_schema_input_type=str)]
RegisteredExpression = Annotated[Node, PlainValidator(partial(_parse, registered=True), json_schema_input_type=str)]
