"""A problem as an HTML table, for reports and notebooks."""

from html import escape

from colloca.language.typeset import definition, typeset
from colloca.problem.schema import Statement


def statement_table(statement: Statement, ranges: str, readings: list[str]) -> str:
    sections = {
        "Equations": [typeset(text, "equation") for text in statement.equations.values()],
        "Conditions": [typeset(text, "condition") for text in statement.conditions.values()],
        "Data": list(map(escape, readings)),
        "Domain": [escape(", ".join([*filter(None, [statement.domain.get("shape")]), ranges]))],  # type: ignore[list-item]
        "Shapes": [escape(f"{name} = {text}") for name, text in statement.shapes.items()],
        "Definitions": [
            definition(name, text) if isinstance(text, str) else escape(f"{name}, from {text.table}")
            for name, text in statement.define.items()
        ],
        "Outputs": [definition(name, text) for name, text in statement.outputs.items()],
        "Minimising": [typeset(text, "expression") for text in filter(None, [statement.minimize])],
    }
    rows = [f"<tr><th>{name}</th><td>{'<br>'.join(lines)}</td></tr>" for name, lines in sections.items() if lines]
    return f"<table>{''.join(rows)}</table>"
