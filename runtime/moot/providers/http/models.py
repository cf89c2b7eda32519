"""A model behind any of the wire formats."""

import json
from dataclasses import dataclass, replace
from functools import partial

from moot.providers.http.clients import ClientPool
from moot.providers.http.endpoint import Endpoint, Kind
from moot.providers.http.failures import LowCredit, Rejection
from moot.providers.http.features import Features
from moot.providers.http.formats.base import Wire
from moot.providers.http.formats.chat import ChatCompletions
from moot.providers.http.formats.gemini import GenerateContent
from moot.providers.http.formats.messages import Messages
from moot.providers.http.formats.ollama import OllamaChat
from moot.providers.http.formats.responses import Responses
from moot.providers.http.key_command import with_key
from moot.providers.http.reading import ResponseReader, check_prompt_was_read
from moot_actors.calls.model import Message, Model, ModelError, ModelRequest, OnOutput, Reply, UserMessage

# With a lower output limit than this, most replies would be cut off and paid for all the same.
MIN_AFFORDABLE_TOKENS = 1_024
_LOW_CREDIT = "ran with a lower output limit, because the account is low on credit"

WIRES: dict[Kind, type[Wire]] = {
    "openai-compatible": ChatCompletions,
    "openai": Responses,
    "anthropic": Messages,
    "gemini": GenerateContent,
    "ollama": OllamaChat,
}


def http_model(
    endpoint: Endpoint, provider_id: str, model_id: str, pool: ClientPool, context: int | None = None
) -> Model:
    """`context` is the model's window in tokens, if known. Ollama is never asked for a larger one."""
    return _HttpModel(f"{provider_id}/{model_id}", endpoint, model_id, pool, context)


@dataclass(frozen=True, eq=False)
class _HttpModel:
    id: str
    endpoint: Endpoint
    name: str
    pool: ClientPool
    context: int | None

    async def generate(self, request: ModelRequest, on_output: OnOutput) -> Reply:
        return await with_key(self.endpoint, partial(self._generate, request, on_output))

    async def _generate(self, request: ModelRequest, on_output: OnOutput, endpoint: Endpoint) -> Reply:
        """If the server rejects an optional feature or the output limit, send the request again without."""
        request = replace(request, messages=tuple(map(self._as_replayable, request.messages)))
        server = (endpoint.kind, endpoint.base_url, self.name)
        refused = self.pool.refused_features.get(server, frozenset())
        credit_caveat = None
        while True:
            features = Features(refused)
            sent = request if not request.system or features.use("system_role") else _without_system(request)
            wire = WIRES[endpoint.kind](endpoint, self.name, sent, features, self.context)
            reading = ResponseReader(wire, on_output)
            body = json.dumps(wire.body(), separators=(",", ":")).encode()
            try:
                await self.pool.exchange(endpoint, wire.url(), wire.auth(endpoint), body, reading.feed)
                reply = reading.finish()
            except Rejection as rejection:
                if reading.began or (feature := features.blame(rejection.said)) is None:
                    raise
                refused |= {feature}
            except LowCredit as error:
                # A margin, because calls in flight draw on the same credit.
                limit = min(error.affordable, request.max_output_tokens) * 9 // 10
                if reading.began or limit < MIN_AFFORDABLE_TOKENS:
                    raise
                request, credit_caveat = replace(request, max_output_tokens=limit), _LOW_CREDIT
            except ModelError as error:
                error.dropped = reading.under_way
                raise
            else:
                # Only a success shows that the right features were dropped.
                self.pool.refused_features[server] = refused | self.pool.refused_features.get(
                    server, frozenset()
                )
                check_prompt_was_read(request, reply.usage, local=endpoint.local)
                native = reply.native and {"model": self.id, "turn": reply.native}
                caveat = ", and ".join(filter(None, (features.caveat, credit_caveat)))
                return replace(reply, native=native, caveat=caveat or None)

    def _as_replayable(self, message: Message) -> Message:
        """A conversation may change models, and a native turn is good only for the one that wrote it."""
        if not isinstance(message, Reply):
            return message
        is_own = isinstance(message.native, dict) and message.native.get("model") == self.id
        return replace(message, native=message.native["turn"] if is_own else None)


def _without_system(request: ModelRequest) -> ModelRequest:
    first, *rest = request.messages
    opening = UserMessage(f"{request.system}\n\n{first.text}")
    return replace(request, system="", messages=(opening, *rest), shared=0)
