"""Conditions: SQL `WHERE` expressions over the table of objects, which DuckDB evaluates."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any

import pandas as pd
import pyarrow as pa

from perfeval.core.errors import InputError, first_line, listing

SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "lock_configuration": True,
}
PLAIN = "SELECT 1 WHERE true"
FORBIDDEN = {
    "SUBQUERY": "a query of its own",
    "WINDOW": "a window function",
    "STAR": "a *",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column's number",
}


@dataclass(frozen=True)
class Condition:
    key: str  # where the user wrote it
    text: str
    columns: list[str]  # those that it reads

    @classmethod
    def parsed(cls, key: str, text: str, known: list[str]) -> "Condition":
        """Refuses all but one expression over the `known` columns."""
        expression = _expression(key, text)
        for node in _nodes(expression):
            if what := FORBIDDEN.get(node.get("class", "")):
                raise InputError(f"{key}: a condition cannot hold {what}. Compare columns only.")
        read = _columns_in(expression)
        by_lower_case = {name.lower(): name for name in known}
        for name in sorted(read):
            if name.lower() not in by_lower_case:
                refuse_column(key, name, known, "A text takes single quotes, as in 'Car'. ")
        return cls(key, text, sorted({by_lower_case[name.lower()] for name in read}))

    def only_on(self, columns: list[str]) -> "Condition":
        """Whether it could hold, by these columns alone: a test of any other goes its way."""
        import duckdb

        known = {name.lower() for name in columns}

        def granted(node: dict[str, Any], wanted: bool = True) -> dict[str, Any]:
            negates = node["type"] == "OPERATOR_NOT"
            if negates or node["class"] == "CONJUNCTION":
                parts = [granted(child, wanted != negates) for child in node["children"]]
                return node | {"children": parts}
            is_known = {name.lower() for name in _columns_in(node)} <= known
            return node if is_known else _expression(self.key, str(wanted))

        with duckdb.connect(config=SEALED) as database:
            query = _serialized(database, PLAIN)
            query["statements"][0]["node"]["where_clause"] = granted(
                _expression(self.key, self.text)
            )
            text = database.execute(
                "SELECT json_deserialize_sql(?)", [json.dumps(query)]
            ).fetchall()
        read = [name for name in self.columns if name in columns]
        return Condition(self.key, text[0][0].partition("WHERE")[2], read)

    def __call__(self, objects: pd.DataFrame) -> "pd.Series[bool]":
        """Null where a value that it needs is unknown."""
        import duckdb

        # A table without columns has no rows either.
        table = pa.Table.from_pandas(objects.assign(**{" ": True}), preserve_index=False)
        try:
            with duckdb.connect(config=SEALED) as database:
                database.register("objects", table)
                result: Any = database.sql(f"SELECT ({self.text}\n) FROM objects")
                holds = result.to_arrow_table().column(0)
        except duckdb.Error as error:
            raise InputError(f"{self.key}: {first_line(error)} Correct the condition.") from error
        if holds.type != pa.bool_() or len(holds) != len(objects):
            raise InputError(
                f"{self.key}: {self.text} is not true or false of each object. Write a test, such"
                " as z < 20."
            )
        return holds.to_pandas(types_mapper=lambda _: pd.BooleanDtype())


def sql_name(column: str) -> str:
    """In quotes only where it needs them, since they make a shell's command hard to read."""
    if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", column) and column.lower() not in _keywords():
        return column
    return '"' + column.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@cache
def _keywords() -> set[str]:
    import duckdb

    with duckdb.connect(config=SEALED) as database:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
        return {name for (name,) in database.execute(query).fetchall()}


def refuse_column(key: str, name: str, known: list[str], advice: str = "") -> None:
    similar = get_close_matches(name.lower(), known, 1, cutoff=0.75)
    cure = f"Did you mean {similar[0]}? " if similar else advice
    raise InputError(
        f"{key}: there is no column {name}. {cure}The columns are {listing(known, 200)}."
    )


def _expression(key: str, text: str) -> dict[str, Any]:
    """DuckDB's own syntax tree of it. Nothing is run."""
    import duckdb

    with duckdb.connect(config=SEALED) as database:
        given = _serialized(database, f"SELECT 1 WHERE {text}\n")
        plain = _serialized(database, PLAIN)
    if given["error"] and given["error_type"] == "parser":
        raise InputError(f"{key}: {given['error_message']}. Write a test, such as z < 20.")
    nodes = [statement["node"] for statement in given.get("statements", [])]
    wanted = plain["statements"][0]["node"] | {"where_clause": None}
    if [node | {"where_clause": None} for node in nodes] != [wanted]:
        raise InputError(f"{key}: a condition is one expression. Remove what follows it.")
    return dict(nodes[0]["where_clause"])


def _serialized(database: Any, query: str) -> Any:
    return json.loads(database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])


def _columns_in(tree: Any) -> set[str]:
    return {node["column_names"][0] for node in _nodes(tree) if node.get("class") == "COLUMN_REF"}


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch)
