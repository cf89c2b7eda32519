"""Where an HTTP provider is, and with which key, from its settings and the environment."""

from collections.abc import Mapping
from typing import cast
from urllib.parse import urlsplit

from moot.config.schema import ProviderConfig
from moot.config.values import is_http_url
from moot.providers.connection import Missing
from moot.providers.http.endpoint import Endpoint
from moot.providers.http.presets import Kind, Preset, preset_at

_OLLAMA_CLOUD = "ollama.com"


def endpoint_for(
    provider_id: str, settings: ProviderConfig, presets: Mapping[str, Preset], environ: Mapping[str, str]
) -> Endpoint | Missing:
    """A vendor's usual key goes only to its usual address, never to a `baseURL` from a file."""
    options, kind = settings.options, cast(Kind, settings.kind)
    url, key = options.base_url, options.api_key.get_secret_value() if options.api_key else None
    preset = None
    if url is None:
        preset = presets.get(provider_id if kind == "openai-compatible" else kind)
        if preset is None:
            return Missing(
                provider_id, kind, "it has no address", f"Set provider.{provider_id}.options.baseURL."
            )
        url = _usual_url(preset, environ)
        if url is None:
            return Missing(
                provider_id, kind, f"{preset.url_variable} is not a URL", "Correct it, or unset it."
            )
        if "kind" not in settings.model_fields_set:
            # Few of the servers that OPENAI_BASE_URL is pointed at speak Responses, and all speak Chat.
            is_elsewhere = preset.kind == "openai" and preset_at(url) is None
            kind = "openai-compatible" if is_elsewhere else preset.kind
        key = key or next(
            filter(None, (environ.get(name, "").strip() for name in preset.key_variables)), None
        )
        if preset.key_variables and not key:
            return Missing(provider_id, kind, "it has no key", f"Set {' or '.join(preset.key_variables)}.")
    local = settings.local
    if local is None:
        local = (preset.local if preset else kind == "ollama") and urlsplit(url).hostname != _OLLAMA_CLOUD
    headers = {name: value.get_secret_value() for name, value in options.headers.items()}
    return Endpoint(kind=kind, base_url=url, key=key, headers=headers, preset=preset, local=local)


def _usual_url(preset: Preset, environ: Mapping[str, str]) -> str | None:
    url = environ.get(preset.url_variable or "", "").strip() or preset.base_url
    if preset.kind == "ollama" and "://" not in url:
        url = _ollama_url(url, urlsplit(preset.base_url).port)
    return url if is_http_url(url) else None


def _ollama_url(given: str, usual_port: int | None) -> str:
    """OLLAMA_HOST is also what the server listens on, such as `0.0.0.0`, `::`, `:11434` or `host/path`."""
    if given == _OLLAMA_CLOUD:
        return f"https://{given}"
    address, _, path = given.partition("/")
    if address.count(":") > 1 and not address.startswith("["):
        address = f"[{address}]"
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdigit()):
        host, port = address, str(usual_port)
    return f"http://{'localhost' if host in ('', '0.0.0.0', '[::]') else host}:{port}/{path}".rstrip("/")
