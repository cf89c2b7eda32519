"""Makes the OpenAPI document from the endpoints and the models that they read and return."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from moot.faces.server.endpoints import EVENT_STREAM, Endpoint
from moot.faces.server.errors import STATUSES, Code, ErrorBody
from moot_records import Record
from moot_records.schemas import flatten

Json = dict[str, Any]


def openapi_document(endpoints: Sequence[Endpoint]) -> Json:
    """Return the OpenAPI 3.1 document that describes these endpoints."""
    schemas = _Schemas()
    paths: dict[str, Json] = defaultdict(dict)
    for endpoint in endpoints:
        paths[endpoint.path][endpoint.method.lower()] = _describe(endpoint, schemas)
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


def _describe(endpoint: Endpoint, schemas: _Schemas) -> Json:
    content = {media: {"schema": _answer(media, kind, schemas)} for media, kind in endpoint.returns.items()}
    responses = {str(endpoint.status): {"description": "Success", "content": content}}
    error = {"application/json": {"schema": schemas.of(ErrorBody, "serialization")}}
    for code in _error_codes(endpoint):
        responses[str(STATUSES[code])] = {"description": code, "content": error}
    described: Json = {
        "operationId": endpoint.handler.__name__,
        "summary": endpoint.handler.__doc__,
        "parameters": [*_parameters(endpoint.query, "query"), *_parameters(endpoint.headers, "header")],
        "responses": responses,
    }
    if "{id}" in endpoint.path:
        described["parameters"].append(
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        )
    if endpoint.body:
        body = {"application/json": {"schema": schemas.of(endpoint.body, "validation")}}
        described["requestBody"] = {"required": endpoint.body_is_required, "content": body}
    if not endpoint.needs_token:
        described["security"] = []
    return described


def _answer(media: str, kind: Any, schemas: _Schemas) -> Json:
    schema = schemas.of(kind, "serialization")
    if media != EVENT_STREAM:
        return schema
    text = {"type": "string"}
    data = {**text, "contentMediaType": "application/json", "contentSchema": schema}
    return {"type": "object", "properties": {"id": text, "event": text, "data": data}}


def _error_codes(endpoint: Endpoint) -> Iterator[Code]:
    yield from ("foreign", *endpoint.errors)
    if endpoint.needs_token:
        yield "unauthorized"
    if endpoint.body:
        yield from ("malformed", "too_slow", "too_large")
    if endpoint.body or endpoint.query or endpoint.headers:
        yield "invalid"
    if "{id}" in endpoint.path:
        yield "not_found"
    if endpoint.path.startswith("/v1/runs"):
        yield "storage"


def _parameters(kind: type[Record] | None, location: str) -> Iterator[Json]:
    if kind is None:
        return
    flat = flatten(kind.model_json_schema(), nullable=False)  # A parameter is left out, and never null.
    for name, schema in flat["properties"].items():
        described = {
            "name": name,
            "in": location,
            "description": schema.get("description", ""),
            "schema": schema,
        }
        yield described | {"required": name in flat.get("required", ())}
