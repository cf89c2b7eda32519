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

from moot._util.user_folders import user_folder
from moot.config import ax_code
from moot.config.documents import Document, without
from moot.config.keys import unknown_keys
from moot.config.variables import references
from moot.errors import ConfigError

FILE_NAME = "moot.json"
AX_CODE_FILE_NAME = "ax-code.json"
PROJECT_FILE_NAMES = (FILE_NAME, AX_CODE_FILE_NAME)
MAX_BYTES = 128 * 1024
# A warning would come too late: the run would have gone ahead without it.
SAFEGUARDS = ("localOnly", "isolation", "autonomous", "discover")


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
        # Nothing says where the project ends, so a `moot.json` further up may well be another's.
        candidates = (above / name for above in folders for name in PROJECT_FILE_NAMES)
    # Unlike `Path.is_file`, this passes over a folder that may not be searched.
    return next(filter(os.path.isfile, candidates), (root or folder) / FILE_NAME)


def read_file(path: Path) -> ConfigFile:
    """Read the bytes afresh, but parse them only if they are new: JSON5 takes milliseconds a line."""
    return _parse_file(path, read_bytes(path))


def from_mapping(given: Mapping[str, object]) -> ConfigFile:
    """Take what a config file would hold. Paths and decimals may be given as they are."""

    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        return float(value) if isinstance(value, Decimal) else os.fspath(value)  # type: ignore[call-overload]

    try:
        return _parse_file(Path("config"), json.dumps(given, default=plain).encode())
    except (TypeError, ValueError) as error:
        raise ConfigError(f"config: holds what a JSON file could not: {error}") from None


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: is larger than {MAX_BYTES // 1024} KiB, the most for a config file")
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
    # Not taken for the defaults: a file caught halfway through being saved would lose its caps and privacy.
    if not text.strip():
        raise ConfigError(f"{path}: is empty; write {{}} for the defaults")
    try:
        plain = json.dumps(_read_json5(text))
        # Reading it again joins escaped surrogate pairs, which json5 leaves apart, and makes numbers decimal.
        document = json.loads(plain, parse_float=Decimal)
        json.dumps(document, ensure_ascii=False, default=float).encode()
    except UnicodeEncodeError:
        raise ConfigError(f"{path}: has a \\u escape that is only half of a character") from None
    except ValueError as error:
        cause = re.sub(r"^<string>:(\d+) U", r"line \1: u", str(error))
        printable = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in cause)
        hint = '; it has curly quotes, where JSON needs "' if re.search("[“”]", text) else ""
        raise ConfigError(f"{path}: is not valid JSON: {printable}{hint}") from None
    except RecursionError:
        raise ConfigError(f"{path}: is nested too deeply") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: should hold one JSON object, in braces")
    return document


@functools.lru_cache(maxsize=64)
def _parse_file(path: Path, data: bytes) -> ConfigFile:
    document = without(parse(path, decode(path, data)), [("$schema",)])
    foreign = path.name == AX_CODE_FILE_NAME
    if foreign:
        document = ax_code.translate(without(document, [("version",)]))
    if document.get("version", 1) != 1:  # Before its keys are called unknown.
        raise ConfigError(f"{path}: version: this Moot reads only format 1. Upgrade it to read a later one.")
    unknown = unknown_keys(document)
    warnings = []
    for key in unknown:
        is_section = len(key.path) == 1
        if not foreign and (not is_section or key.meant in SAFEGUARDS):
            raise ConfigError(f"{path}: {key}")
        if not (is_section and foreign):
            warnings.append(f"{path}: {key}")
    document = without(document, [key.path for key in unknown])
    return ConfigFile(path, document, frozenset(name for _, name in references(document)), tuple(warnings))
