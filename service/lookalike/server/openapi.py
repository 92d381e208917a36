"""OpenAPI descriptions of what routes parse for themselves, and of errors."""

from typing import Any

from pydantic import BaseModel

from lookalike import tables
from lookalike.specs.replies import PROBLEM, Problem

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

BINARY_TABLES = {tables.ARROW: _BYTES, tables.PARQUET: _BYTES}
TABLES = {
    tables.JSON: {
        "schema": {"type": "array", "items": {"type": "object"}},
        "example": [{"Date": "2024-01-02", "Close": 4742.83}],
    },
    tables.CSV: {"schema": {"type": "string"}, "example": "Date,Close\n2024-01-02,4742.83\n"},
    **BINARY_TABLES,
}
TABLE_BODY = {"requestBody": {"required": True, "content": {**TABLES, _XLSX: _BYTES}}}
BYTES_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}}


def json_body(model: type[BaseModel], required: bool = True, also: Schema | None = None) -> Schema:
    """For `openapi_extra`. `also` adds other content types."""
    schema = model.model_json_schema(ref_template=_REFERENCE)
    content = {tables.JSON: {"schema": schema}, **(also or {})}
    return {"requestBody": {"required": required, "content": content}}


def query_parameters(model: type[BaseModel]) -> Schema:
    """For `openapi_extra`: a parameter per field, for bodies that have no place for them."""
    fields = model.model_json_schema()["properties"].items()
    for _, one in fields:
        one.pop("default", None)  # Swagger UI would send it, with a JSON body too
    return {"parameters": [{"name": name, "in": "query", "schema": one} for name, one in fields]}


def complete(document: Schema) -> Schema:
    """Name the body schemas as components, and describe errors and the key."""
    schemas = document["components"]["schemas"]
    for replaced in ("HTTPValidationError", "ValidationError"):
        schemas.pop(replaced, None)
    problem = _named(Problem.model_json_schema(), schemas)
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for body in operation.get("requestBody", {}).get("content", {}).values():
                if "title" in body["schema"]:
                    body["schema"] = _named(body["schema"], schemas)
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {
                "description": "An error, whose detail names the cause and the remedy.",
                "content": {PROBLEM: {"schema": problem}},
            }
            if path != "/health":
                operation["security"] = [{"key": []}, {}]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document


def _named(schema: Schema, schemas: Schema) -> Schema:
    schemas.update(schema.pop("$defs", {}))
    schemas[schema["title"]] = schema
    return {"$ref": _REFERENCE.format(model=schema["title"])}
