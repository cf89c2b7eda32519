"""A secret filter that knows the credentials of this machine."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from moot.config.schema import Config
from moot_sandbox.secrets.filter import SecretFilter
from moot_sandbox.secrets.settings import secrets_among

_SALT_BYTES = 32


def machine_filter(config: Config, environ: Mapping[str, str], state_folder: Path) -> SecretFilter:
    """Return a new filter, whose placeholders are the same in every run that uses this state folder."""
    return SecretFilter(credentials(config, environ), partial(_salt, state_folder / "placeholder-salt"))


def credentials(config: Config, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the secrets in the environment and in the providers' settings."""
    yield from secrets_among(environ)
    for provider in config.provider.values():
        options = provider.options
        headers = {name: value.get_secret_value() for name, value in options.headers.items()}
        key = options.api_key.get_secret_value() if options.api_key else None
        yield from secrets_among(headers, {"key": key, "url": options.base_url})


def _salt(path: Path) -> bytes:
    """Made when the first secret is hidden. Where it cannot be kept, it lasts for one run."""
    fresh = os.urandom(_SALT_BYTES)
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                draft.write(fresh)
                os.link(draft.name, path)  # Fails if another process was first.
    with suppress(OSError):
        if len(kept := path.read_bytes()) == _SALT_BYTES:
            return kept
    return fresh
