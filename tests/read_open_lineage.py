"""Load a file of events into the classes that OpenLineage generates from its schemas, with every type checked."""

import json
import sys
import types
import typing
from pathlib import Path
from typing import Any

import attr
from openlineage.client import event_v2, facet_v2

FACETS = {
    "columnLineage": facet_v2.column_lineage_dataset.ColumnLineageDatasetFacet,
    "documentation": facet_v2.documentation_dataset.DocumentationDatasetFacet,
    "outputStatistics": facet_v2.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet,
    "schema": facet_v2.schema_dataset.SchemaDatasetFacet,
    "sql": facet_v2.sql_job.SQLJobFacet,
}


def load(kind: Any, value: Any) -> Any:
    """Raises on a missing field, an unknown one, or a value of the wrong type."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return load(parts[0], value)
    if kind is event_v2.RunState:
        return kind(value)
    expected = dict if attr.has(kind) else origin or kind
    if not isinstance(value, expected):
        raise TypeError(f"{value!r} is not a {kind}")
    if origin is list:
        return [load(parts[0], item) for item in value]
    if origin is dict:
        are_facets = parts[1].__name__.endswith("Facet")
        return {name: load(FACETS[name] if are_facets else parts[1], item) for name, item in value.items()}
    if not attr.has(kind):
        return value
    hints, fields = typing.get_type_hints(kind), dict(value)
    for key in {"schemaURL", "_schemaURL"} & hints.keys():
        if not fields.pop(key).endswith(f"#/$defs/{kind.__name__}"):
            raise ValueError(f"{value[key]} is not the schema of a {kind.__name__}")
    return kind(**{name.lstrip("_"): load(hints[name], item) for name, item in fields.items()})


sent = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
events = [load(event_v2.RunEvent if "run" in event else event_v2.JobEvent, event) for event in sent]
print(len(events), "events")
