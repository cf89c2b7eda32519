"""Model lists in the shapes that servers send."""

import json
from decimal import Decimal

import pytest

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.listing import ListedModel, list_models
from moot_actors.calls.members import Limits, Price
from moot_actors.calls.model import ModelError


class CannedPool:
    def __init__(self, pages):
        self.pages = list(pages)
        self.urls = []

    async def exchange(self, endpoint, url, auth, body, receive):
        self.urls.append(url)
        receive(json.dumps(self.pages.pop(0)).encode())


async def listed(kind, *pages):
    pool = CannedPool(pages)
    return await list_models(Endpoint(kind=kind, base_url="http://models.example"), pool), pool.urls


async def test_what_compatible_servers_add_is_read():
    models = [
        {
            "id": "routed",
            "context_length": 9000,
            "top_provider": {"max_completion_tokens": 900},
            "supported_parameters": ["reasoning"],
            "pricing": {"prompt": "0.000003", "completion": "0.000015"},
        },
        {"id": "auto", "pricing": {"prompt": "-1", "completion": "-1"}},
        {"id": "llama", "meta": {"n_ctx": 4096, "n_ctx_train": 8192}},
        {"id": "vllm", "max_model_len": 2048},
        {"id": "embed", "capabilities": {"completion_chat": False}},
    ]

    assert (await listed("openai-compatible", {"data": models}))[0] == [
        ListedModel("routed", Limits(context=9000, output=900), True, Price(Decimal(3), Decimal(15))),
        ListedModel("auto"),
        ListedModel("llama", Limits(context=4096)),
        ListedModel("vllm", Limits(context=2048)),
    ]


async def test_anthropics_pages_are_followed_and_its_retired_models_left_out():
    thinker = {"id": "a", "capabilities": {"thinking": {"supported": True}}}
    models, urls = await listed(
        "anthropic",
        {"data": [thinker], "has_more": True, "last_id": "a"},
        {"data": [{"id": "b"}, {"id": "c", "lifecycle": "retired"}]},
    )

    assert models == [ListedModel("a", reasoning=True), ListedModel("b")]
    assert urls[1].endswith("&after_id=a")


async def test_geminis_pages_are_followed_and_its_embedders_left_out():
    embedder = {"name": "models/e", "supportedGenerationMethods": ["embedContent"]}
    models, urls = await listed(
        "gemini", {"models": [embedder], "nextPageToken": "t"}, {"models": [{"name": "models/b"}]}
    )

    assert models == [ListedModel("b")]
    assert urls[1].endswith("&pageToken=t")


async def test_ollamas_cloud_models_are_marked_and_a_damaged_one_hides_none():
    tags = [{"name": "far", "remote_host": "https://cloud.example"}, {"name": "embed"}, {"name": "damaged"}]
    shown = (
        {"capabilities": ["completion", "thinking"]},
        {"capabilities": ["embedding"]},
        {"error": "bad file"},
    )

    assert (await listed("ollama", {"models": tags}, *shown))[0] == [
        ListedModel("far", reasoning=True, hosted=True),
        ListedModel("damaged"),
    ]


@pytest.mark.parametrize("page", [{"status": "ok"}, {"data": [5]}, "hello", {"error": "Unexpected endpoint"}])
async def test_something_else_on_the_port_is_an_error(page):
    with pytest.raises(ModelError, match="baseURL"):
        await listed("openai-compatible", page)


async def test_long_prompt_rates_are_read_and_a_fee_a_request_is_not_taken_for_free():
    overrides = [{"min_prompt_tokens": 200_000, "prompt": "0.000006"}]
    models = [
        {"id": "tiered", "pricing": {"prompt": "0.000003", "completion": "0.000015", "overrides": overrides}},
        {"id": "fee", "pricing": {"prompt": "0", "completion": "0", "request": "0.005"}},
    ]
    tiered, fee = (await listed("openai-compatible", {"data": models}))[0]

    assert (tiered.price.at(199_999).input, tiered.price.at(200_000), fee.price) == (3, Price(6, 15), None)


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
async def test_a_list_may_be_a_bare_array(names):
    page = [{"id": name, "object": "model", "type": "chat"} for name in names]
    assert (await listed("openai-compatible", page))[0] == list(map(ListedModel, names))
