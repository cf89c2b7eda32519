"""Asks a server which models it has."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import partial
from urllib.parse import urlencode

from moot.providers.http.clients import ClientPool
from moot.providers.http.endpoint import Endpoint
from moot.providers.http.failures import failure_in_event
from moot.providers.http.formats import gemini, messages, ollama
from moot.providers.http.formats.base import count
from moot.providers.http.framing import Framer, Json
from moot.providers.http.key_command import with_key
from moot.providers.http.models import WIRES
from moot.providers.http.reading import reading_from
from moot_actors.calls.members import Limits, Price
from moot_actors.calls.model import ModelError

_PAGE_SIZE = 1_000
_MAX_PAGES = 10


@dataclass(frozen=True)
class ListedModel:
    id: str
    limits: Limits = Limits()
    reasoning: bool = False
    price: Price | None = None
    hosted: bool = False
    """Whether the server passes this model's prompts on to a cloud."""


async def list_models(endpoint: Endpoint, pool: ClientPool) -> list[ListedModel]:
    """Return the server's chat models, in its order. Raises `ModelError`."""
    return await with_key(endpoint, partial(_list, pool))


async def _list(pool: ClientPool, endpoint: Endpoint) -> list[ListedModel]:
    server = _Server(endpoint, pool)
    with reading_from(endpoint):
        match endpoint.kind:
            case "anthropic":
                return await _list_anthropic(server)
            case "gemini":
                return await _list_gemini(server)
            case "ollama":
                return await _list_ollama(server)
            case _:
                found = await server.fetch_all(f"{endpoint.base_path}/models")
                # Together sends a bare array.
                models = found if "id" in found[0] and "data" not in found[0] else found[0]["data"]
                return [_openai_model(model) for model in models if _chats(model)]


@dataclass(frozen=True)
class _Server:
    endpoint: Endpoint
    pool: ClientPool

    async def fetch(self, path: str, query: Json | None = None, body: Json | None = None) -> Json:
        [document] = await self.fetch_all(path, query, body)
        return document

    async def fetch_all(self, path: str, query: Json | None = None, body: Json | None = None) -> list[Json]:
        endpoint, framer = self.endpoint, Framer()
        documents: list[Json] = []

        def receive(chunk: bytes) -> None:
            documents.extend(framer.feed(chunk))

        await self.pool.exchange(
            endpoint,
            endpoint.url(path, urlencode(query or {})),
            WIRES[endpoint.kind].auth(endpoint),
            json.dumps(body).encode() if body else None,
            receive,
        )
        documents.extend(framer.finish())
        if failure := failure_in_event(endpoint, documents[0]):
            raise failure
        return documents


def _chats(model: Json) -> bool:
    """Mistral says which do."""
    capabilities = model.get("capabilities")
    return not isinstance(capabilities, dict) or capabilities.get("completion_chat") is not False


def _openai_model(model: Json) -> ListedModel:
    """OpenAI lists ids alone. The rest is what OpenRouter, Groq, Mistral, vLLM and llama.cpp add."""
    names = ("context_length", "context_window", "max_context_length", "max_model_len")
    context = count(model, "meta", "n_ctx") or max(count(model, name) for name in names)
    output = count(model, "top_provider", "max_completion_tokens") or count(model, "max_completion_tokens")
    return ListedModel(
        str(model["id"]),
        Limits(context=context or None, output=output or None),
        reasoning="reasoning" in (model.get("supported_parameters") or ()),
        price=_price(model.get("pricing")),
    )


def _price(pricing: object) -> Price | None:
    """From OpenRouter's `pricing`, whose `overrides` restate some rates for long prompts."""
    if not isinstance(pricing, dict) or (price := _rates(pricing)) is None:
        return None
    tiers = []
    for override in sorted(pricing.get("overrides") or (), key=lambda row: count(row, "min_prompt_tokens")):
        if (least := count(override, "min_prompt_tokens")) and (rates := _rates(pricing | override)):
            tiers.append((least, rates))
    return replace(price, tiers=tuple(tiers))


def _rates(pricing: Json) -> Price | None:
    """From USD a token, where -1 means that it varies. Tokens do not bound a fee for each request."""

    def a_million(name: str) -> Decimal | None:
        try:
            usd = Decimal(str(pricing.get(name)))
        except InvalidOperation:
            return None
        return usd * 1_000_000 if usd.is_finite() and usd >= 0 else None

    prompt, completion = a_million("prompt"), a_million("completion")
    if prompt is None or completion is None or a_million("request"):
        return None
    completion = max(completion, a_million("internal_reasoning") or completion)
    return Price(prompt, completion, a_million("input_cache_read"), a_million("input_cache_write"))


async def _list_anthropic(server: _Server) -> list[ListedModel]:
    models: list[Json] = []
    query: Json = {"limit": _PAGE_SIZE}
    for _ in range(_MAX_PAGES):
        page = await server.fetch(f"{messages.api_path(server.endpoint)}/models", query)
        models += page["data"]
        if not page.get("has_more"):
            break
        query["after_id"] = page["last_id"]
    return [
        ListedModel(
            str(model["id"]),
            Limits(input=count(model, "max_input_tokens") or None, output=count(model, "max_tokens") or None),
            reasoning=bool(((model.get("capabilities") or {}).get("thinking") or {}).get("supported")),
        )
        for model in models
        if model.get("lifecycle") != "retired"
    ]


async def _list_gemini(server: _Server) -> list[ListedModel]:
    models: list[Json] = []
    query: Json = {"pageSize": _PAGE_SIZE}
    for _ in range(_MAX_PAGES):
        page = await server.fetch(f"{gemini.api_path(server.endpoint)}/models", query)
        models += page.get("models", ())
        if not page.get("nextPageToken"):
            break
        query["pageToken"] = page["nextPageToken"]
    return [
        ListedModel(
            model["name"].removeprefix("models/"),
            Limits(
                input=count(model, "inputTokenLimit") or None, output=count(model, "outputTokenLimit") or None
            ),
            reasoning=bool(model.get("thinking")),
        )
        for model in models
        if "generateContent" in model.get("supportedGenerationMethods", ["generateContent"])
    ]


async def _list_ollama(server: _Server) -> list[ListedModel]:
    api = ollama.api_path(server.endpoint)
    models = []
    for tag in (await server.fetch(f"{api}/tags"))["models"] or ():
        name = str(tag["name"])
        details: Json = {}
        # One damaged model must not hide the others.
        with suppress(ModelError):
            details = await server.fetch(f"{api}/show", body={"model": name})
        capabilities = details.get("capabilities") or ["completion"]
        if "completion" in capabilities:
            facts = details.get("model_info") or {}
            context = count(facts, f"{facts.get('general.architecture')}.context_length")
            hosted = bool(tag.get("remote_host")) or name.endswith((":cloud", "-cloud"))
            models.append(
                ListedModel(name, Limits(context or None), "thinking" in capabilities, hosted=hosted)
            )
    return models
