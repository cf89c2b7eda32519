"""The server side of the wire formats that only tests need. It shares no code with the adapters."""

from moot.scripted.chat import CHAT_COMPLETIONS
from moot.scripted.server import ScriptedProvider
from moot.scripted.wire import WireFormat, encode, sse_frame
from support.formats import gemini, messages, ollama, responses

CONTEXT_TOKENS = 200_000
OUTPUT_TOKENS = 32_000


def _format(module, **fields):
    return WireFormat(
        parse=module.parse, whole=module.whole, events=module.events, error=module.error, **fields
    )


class AllFormatsProvider(ScriptedProvider):
    """The scripted provider with all five formats on its one port."""

    formats = (
        CHAT_COMPLETIONS,
        _format(responses, kind="openai", base_path="/v1", generation_path="/v1/responses"),
        _format(
            messages,
            kind="anthropic",
            base_path="",
            generation_path="/v1/messages",
            keep_alive=sse_frame({"type": "ping"}),
        ),
        _format(
            gemini,
            kind="gemini",
            base_path="/v1beta",
            generation_path=r"/v1(?:beta)?/models/(?P<model>.+):(?:streamG|g)enerateContent",
            wants_stream=lambda request: ":streamGenerateContent" in request.path,
        ),
        _format(
            ollama,
            kind="ollama",
            base_path="",
            generation_path="/api/chat",
            wants_stream=lambda request: request.body.get("stream", True),
            stream_type="application/x-ndjson",
            frame=lambda event: encode(event) + b"\n",
            keep_alive=b"\n",
        ),
    )

    def describe_models(self, path, headers):
        match path:
            case "/v1/models" if "anthropic-version" in headers:
                facts = {
                    "type": "model",
                    "lifecycle": "active",
                    "created_at": "1970-01-01T00:00:00Z",
                    "max_input_tokens": CONTEXT_TOKENS,
                    "max_tokens": OUTPUT_TOKENS,
                }
                return {
                    "data": [{"id": name, "display_name": name, **facts} for name in self.models],
                    "has_more": False,
                }
            case "/v1beta/models" | "/v1/models" if "beta" in path or "x-goog-api-key" in headers:
                facts = {
                    "inputTokenLimit": CONTEXT_TOKENS,
                    "outputTokenLimit": OUTPUT_TOKENS,
                    "supportedGenerationMethods": ["generateContent"],
                }
                return {"models": [{"name": f"models/{name}", **facts} for name in self.models]}
            case "/api/tags":
                return {"models": [{"name": name, "model": name} for name in self.models]}
            case "/api/show":
                facts = {"general.architecture": "llama", "llama.context_length": CONTEXT_TOKENS}
                return {"capabilities": ["completion", "tools"], "model_info": facts}
        return super().describe_models(path, headers)
