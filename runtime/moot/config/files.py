"""Finding config files and turning each into a document."""

import functools
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from moot._util.user_folders import user_folder
from moot.config.documents import Document, references, without
from moot.config.keys import unknown_keys
from moot.errors import ConfigError

FILE_NAME = "moot.json"
AX_CODE_FILE_NAME = "ax-code.json"
PROJECT_FILE_NAMES = (FILE_NAME, AX_CODE_FILE_NAME)
MAX_BYTES = 128 * 1024
# Ignoring a misspelling of these could send text elsewhere or lose a spend cap, so a warning is not enough.
SAFEGUARDS = ("localOnly", "isolation", "autonomous", "discover")
SECTIONS_WITH_SAFEGUARDS = ("provider", "modes", "isolation")

# For `ax-code.json`. Any other package is assumed to use Chat Completions, the default kind.
_KIND_OF_PACKAGE = {
    "@ai-sdk/openai-compatible": "openai-compatible",
    "@ai-sdk/openai": "openai",
    "@ai-sdk/anthropic": "anthropic",
    "@ai-sdk/google": "gemini",
    "ollama-ai-provider": "ollama",
    "ollama-ai-provider-v2": "ollama",
}


@dataclass(frozen=True, eq=False)
class ConfigFile:
    """A parsed file. The same bytes give the same object, so its identity serves as a cache key."""

    path: Path
    document: Document
    """With known keys only, and variables not yet expanded."""
    variables: frozenset[str]
    warnings: tuple[str, ...]


def user_file() -> Path:
    return user_folder("config") / FILE_NAME


def project_file(folder: Path) -> Path:
    """The nearest config file from `folder` up to its repository's root, or where a new one belongs."""
    folders = [folder, *folder.parents]
    if root := next((above for above in folders if os.path.lexists(above / ".git")), None):
        within = folders[: folders.index(root) + 1]
        candidates = (above / name for name in PROJECT_FILE_NAMES for above in within)
    else:
        # Without a repository, a `moot.json` further up may belong to another project, so the nearest wins.
        candidates = (above / name for above in folders for name in PROJECT_FILE_NAMES)
    # Unlike `Path.is_file`, this passes over a folder that may not be searched.
    return next(filter(os.path.isfile, candidates), (root or folder) / FILE_NAME)


def read_file(path: Path) -> ConfigFile:
    """Read the file every time, but parse it only if it has changed, since JSON5 parsing is slow."""
    return _parse_file(path, read_bytes(path))


def from_mapping(given: Mapping[str, object]) -> ConfigFile:
    """Read a config that is given as a mapping. Its values may also be paths and decimals."""

    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        return float(value) if isinstance(value, Decimal) else os.fspath(value)  # type: ignore[call-overload]

    try:
        return _parse_file(Path("config"), json.dumps(given, default=plain).encode())
    except (TypeError, ValueError) as error:
        raise ConfigError(f"config: cannot be converted to JSON: {error}") from None


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: is larger than {MAX_BYTES // 1024} KiB, the limit for a config file")
    return data


def decode(path: Path, data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from None


def _read_json5(text: str) -> object:
    """Most configs are plain JSON, which the standard parser reads hundreds of times faster."""
    with suppress(ValueError):
        return json.loads(text, object_pairs_hook=_without_duplicates)
    import json5

    return json5.loads(text, allow_duplicate_keys=False)


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(by_key := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")  # json5 then says which.
    return by_key


def parse(path: Path, text: str) -> Document:
    # An editor may be saving the file. Using the defaults would drop its spend caps and privacy settings.
    if not text.strip():
        raise ConfigError(f"{path}: is empty; write {{}} for the defaults")
    try:
        plain = json.dumps(_read_json5(text))
        # Reading it again joins escaped surrogate pairs, which json5 leaves apart, and makes numbers decimal.
        document = json.loads(plain, parse_float=Decimal)
        json.dumps(document, ensure_ascii=False, default=float).encode()
    except UnicodeEncodeError:
        raise ConfigError(f"{path}: has a \\u escape that is an unpaired surrogate") from None
    except ValueError as error:
        cause = re.sub(r"^<string>:(\d+) U", r"line \1: u", str(error))
        printable = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in cause)
        hint = '; it has curly quotes, where JSON needs "' if re.search("[“”]", text) else ""
        raise ConfigError(f"{path}: is not valid JSON: {printable}{hint}") from None
    except RecursionError:
        raise ConfigError(f"{path}: is nested too deeply") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: should contain one JSON object, in braces")
    return document


@functools.lru_cache(maxsize=64)
def _parse_file(path: Path, data: bytes) -> ConfigFile:
    document = without(parse(path, decode(path, data)), [("$schema",)])
    is_ax_code = path.name == AX_CODE_FILE_NAME
    if is_ax_code:
        document = _from_ax_code(without(document, [("version",)]))
    if document.get("version", 1) != 1:  # Checked first, since a later format has unknown keys.
        raise ConfigError(f"{path}: version: this Moot reads only format 1. Upgrade it to read a later one.")
    unknown = unknown_keys(document)
    warnings = []
    for key in unknown:
        is_top_level = len(key.path) == 1
        is_safeguard = key.meant in SAFEGUARDS or key.surely_meant_section in SECTIONS_WITH_SAFEGUARDS
        # AX Code has keys that Moot lacks, so in its file only a slip of case or punctuation is a mistake.
        if is_ax_code:
            is_error = key.is_respelling and (is_safeguard or not is_top_level)
        else:
            is_error = is_safeguard or not is_top_level
        if is_error:
            raise ConfigError(f"{path}: {key}")
        if not (is_top_level and is_ax_code):
            warnings.append(f"{path}: {key}")
    document = without(document, [key.path for key in unknown])
    return ConfigFile(path, document, frozenset(name for _, name in references(document)), tuple(warnings))


def _from_ax_code(document: Document) -> Document:
    """The keys of `ax-code.json` are the same as Moot's, except for a provider's `npm`."""
    providers = document.get("provider")
    if not isinstance(providers, dict):
        return document
    return {
        **document,
        "provider": {name: _provider_from_ax_code(entry) for name, entry in providers.items()},
    }


def _provider_from_ax_code(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    translated = _convert_variables(entry)
    if kind := _KIND_OF_PACKAGE.get(str(translated.pop("npm", None))):
        translated.setdefault("kind", kind)
    return translated


def _convert_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_variables(inner) for key, inner in value.items()}
    return re.sub(r"\{env:(\w+)\}", r"${\1}", value) if isinstance(value, str) else value
