"""This module makes the OpenAPI document from the operations and the models that they read and return."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from moot.faces.server.errors import STATUSES, Code, ErrorBody
from moot.faces.server.operations import EVENT_STREAM, Operation
from moot_records import Record

Json = dict[str, Any]


def openapi_document(operations: Sequence[Operation]) -> Json:
    """Return the OpenAPI 3.1 document that describes these operations."""
    schemas = _Schemas()
    paths: dict[str, Json] = defaultdict(dict)
    for operation in operations:
        paths[operation.path][operation.method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Moot", "version": version("moot")},
        "paths": dict(paths),
        "security": [{"token": []}],
        "components": {
            "schemas": schemas.resolve(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


class _Schemas:
    """Pydantic must see all types at once to name their models, so each schema is filled in at the end."""

    def __init__(self) -> None:
        self._wanted: list[tuple[Json, JsonSchemaMode, TypeAdapter[Any]]] = []

    def of(self, kind: Any, mode: JsonSchemaMode) -> Json:
        schema: Json = {}
        self._wanted.append((schema, mode, TypeAdapter(kind)))
        return schema

    def resolve(self) -> Json:
        """Fill in every schema, and return the models that they refer to."""
        made, shared = TypeAdapter.json_schemas(
            [(index, mode, adapter) for index, (_, mode, adapter) in enumerate(self._wanted)],
            ref_template="#/components/schemas/{model}",
        )
        for index, (schema, mode, _) in enumerate(self._wanted):
            schema.update(made[index, mode])
        return dict(shared["$defs"])


def _describe(operation: Operation, schemas: _Schemas) -> Json:
    content = {media: {"schema": _answer(media, kind, schemas)} for media, kind in operation.returns.items()}
    responses = {str(operation.status): {"description": "Success", "content": content}}
    error = {"application/json": {"schema": schemas.of(ErrorBody, "serialization")}}
    for code in _error_codes(operation):
        responses[str(STATUSES[code])] = {"description": code, "content": error}
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__,
        "parameters": [*_parameters(operation.query, "query"), *_parameters(operation.headers, "header")],
        "responses": responses,
    }
    if "{id}" in operation.path:
        described["parameters"].append(
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        )
    if operation.body:
        body = {"application/json": {"schema": schemas.of(operation.body, "validation")}}
        described["requestBody"] = {"required": operation.body_is_required, "content": body}
    if not operation.needs_token:
        described["security"] = []
    return described


def _answer(media: str, kind: Any, schemas: _Schemas) -> Json:
    schema = schemas.of(kind, "serialization")
    if media != EVENT_STREAM:
        return schema
    text = {"type": "string"}
    data = {**text, "contentMediaType": "application/json", "contentSchema": schema}
    return {"type": "object", "properties": {"id": text, "event": text, "data": data}}


def _error_codes(operation: Operation) -> Iterator[Code]:
    yield from ("foreign", *operation.errors)
    if operation.needs_token:
        yield "unauthorized"
    if operation.body:
        yield from ("malformed", "too_slow", "too_large")
    if operation.body or operation.query or operation.headers:
        yield "invalid"
    if "{id}" in operation.path:
        yield "not_found"
    if operation.path.startswith("/v1/runs"):
        yield "storage"


def _parameters(kind: type[Record] | None, location: str) -> Iterator[Json]:
    for name, schema in (kind.model_json_schema()["properties"] if kind else {}).items():
        # A parameter is left out, and never null.
        value = schema["anyOf"][0] if "anyOf" in schema else schema
        yield {"name": name, "in": location, "description": schema.get("description", ""), "schema": value}
