"""A model behind any of the wire formats."""

import json
from dataclasses import dataclass, replace

from moot.providers.http.clients import ClientPool
from moot.providers.http.endpoint import Endpoint, Kind
from moot.providers.http.failures import Rejection
from moot.providers.http.features import Features
from moot.providers.http.formats.base import Wire
from moot.providers.http.formats.chat import ChatCompletions
from moot.providers.http.formats.gemini import GenerateContent
from moot.providers.http.formats.messages import Messages
from moot.providers.http.formats.ollama import OllamaChat
from moot.providers.http.formats.responses import Responses
from moot.providers.http.reading import ResponseReader
from moot.providers.http.short_read import check_prompt_was_read
from moot_actors.calls.model import Message, Model, ModelError, ModelRequest, OnOutput, Reply, UserMessage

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
        """A request that is rejected before any output is sent again without the feature to blame."""
        request = replace(request, messages=tuple(map(self._as_replayable, request.messages)))
        server = (self.endpoint.kind, self.endpoint.base_url, self.name)
        refused = self.pool.refused_features.get(server, frozenset())
        while True:
            features = Features(refused)
            sent = request if not request.system or features.use("system_role") else _without_system(request)
            wire = WIRES[self.endpoint.kind](self.endpoint, self.name, sent, features, self.context)
            reading = ResponseReader(wire, on_output)
            body = json.dumps(wire.body(), separators=(",", ":")).encode()
            try:
                await self.pool.exchange(
                    self.endpoint, wire.url(), wire.auth(self.endpoint.key), body, reading.feed
                )
                reply = reading.finish()
            except Rejection as rejection:
                if reading.began or (feature := features.blame(rejection.said)) is None:
                    raise
                refused |= {feature}
            except ModelError as error:
                error.dropped = reading.under_way
                raise
            else:
                # Only a success shows that the right features were blamed.
                self.pool.refused_features[server] = refused | self.pool.refused_features.get(
                    server, frozenset()
                )
                check_prompt_was_read(request, reply.usage, local=self.endpoint.local)
                native = reply.native and {"model": self.id, "turn": reply.native}
                return replace(reply, native=native, caveat=features.caveat)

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
