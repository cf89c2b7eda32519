"""Work out an HTTP provider's address and key from its settings and the environment."""

import re
from collections.abc import Iterable, Mapping
from typing import cast
from urllib.parse import urlsplit

from moot.config.schema import ProviderConfig
from moot.config.values import is_http_url
from moot.providers.connection import Missing
from moot.providers.http.endpoint import Endpoint
from moot.providers.http.key_command import KeyCommand
from moot.providers.http.presets import Kind, Preset, preset_at

_OLLAMA_CLOUD = "ollama.com"


def endpoint_for(
    provider_id: str, settings: ProviderConfig, presets: Mapping[str, Preset], environ: Mapping[str, str]
) -> Endpoint | Missing:
    """A vendor's usual key goes only to its usual address, never to a `baseURL` from a file."""
    options, kind = settings.options, cast(Kind, settings.kind)
    url, key = options.base_url, options.api_key.get_secret_value() if options.api_key else None
    key_command = (
        KeyCommand(provider_id, options.api_key_command, environ) if options.api_key_command else None
    )
    preset = None
    if url is None:
        preset = _preset_for(provider_id, kind, presets)
        if preset is None:
            return Missing(
                provider_id, kind, "it has no address", f"Set provider.{provider_id}.options.baseURL."
            )
        usual = _usual_url(provider_id, preset, environ)
        if isinstance(usual, Missing):
            return usual
        url = usual
        if settings.local and not preset.local and preset_at(url):
            reason = f"it is marked as local, but its address would be {urlsplit(url).hostname}"
            return Missing(provider_id, kind, reason, f"Set provider.{provider_id}.options.baseURL.")
        if "kind" not in settings.model_fields_set:
            # Few of the servers that OPENAI_BASE_URL is pointed at support Responses. All support Chat.
            is_elsewhere = preset.id == "openai" and preset_at(url) is None
            kind = "openai-compatible" if is_elsewhere else preset.kind
        if preset.key_variables and not (key or key_command):
            key = _first_set(preset.key_variables, environ)
            if not key:
                return Missing(
                    provider_id, kind, "it has no key", f"Set {' or '.join(preset.key_variables)}."
                )
    elif (vendor := preset_at(url)) and vendor.is_cloud and "kind" not in settings.model_fields_set:
        # Its path for Claude has no Chat Completions. Elsewhere, the default kind works too.
        kind = "anthropic" if vendor.kind == "anthropic" else kind
    local = settings.local
    if local is None:
        local = (preset.local if preset else kind == "ollama") and urlsplit(url).hostname != _OLLAMA_CLOUD
    headers = {name: value.get_secret_value() for name, value in options.headers.items()}
    return Endpoint(
        kind=kind, base_url=url, key=key, key_command=key_command, headers=headers, preset=preset, local=local
    )


def _preset_for(provider_id: str, kind: Kind, presets: Mapping[str, Preset]) -> Preset | None:
    named = presets.get(provider_id)
    if kind == "openai-compatible":
        return named
    if named:  # `"groq": {"kind": "openai"}` must not send Groq's key, or any text, to OpenAI.
        return named if named.kind == kind else None
    return presets.get(kind)


def _first_set(variables: Iterable[str], environ: Mapping[str, str]) -> str:
    values = (environ.get(name, "").strip() for name in variables)
    return next(filter(None, values), "")


def _usual_url(provider_id: str, preset: Preset, environ: Mapping[str, str]) -> str | Missing:
    url = environ.get(preset.url_variable or "", "").strip()
    if preset.is_cloud and not url:
        name = _first_set(preset.host_variables, environ)
        if not re.fullmatch(r"[A-Za-z0-9-]+", name):
            variable = next(iter(preset.host_variables), preset.url_variable)
            return Missing(provider_id, preset.kind, "it has no address", f"Set {variable}.")
        return preset.base_url.format(name)
    url = url or preset.base_url
    if preset.kind == "ollama" and "://" not in url:
        url = _ollama_url(url, urlsplit(preset.base_url).port)
    if not is_http_url(url):
        return Missing(
            provider_id, preset.kind, f"{preset.url_variable} is not a URL", "Correct it, or unset it."
        )
    if preset.is_cloud and not urlsplit(url).path.strip("/"):  # Azure's portal shows only the host.
        return urlsplit(url)._replace(path=urlsplit(preset.base_url).path).geturl()
    return url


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
