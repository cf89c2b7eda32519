"""This module finds the credentials that must not leave a machine through Temporal."""

import json
import re
from collections.abc import Mapping

from moot.config.schema import Config
from moot.providers.programs.secrets import Secrets

_KEY_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def credentials(config: Config, environ: Mapping[str, str]) -> Secrets:
    """Return the keys in this machine's config and environment, both plain and as JSON spells them."""
    options = [provider.options for provider in config.provider.values()]
    values = [
        *(each.api_key.get_secret_value() for each in options if each.api_key),
        *(
            value.get_secret_value()
            for each in options
            for name, value in each.headers.items()
            if _KEY_VARIABLE.search(name) or name.lower() == "authorization"
        ),
        *(value.strip() for name, value in environ.items() if _KEY_VARIABLE.search(name)),
    ]
    return Secrets([*values, *(json.dumps(value, ensure_ascii=False)[1:-1] for value in values)])
