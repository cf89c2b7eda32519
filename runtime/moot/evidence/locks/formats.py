"""Lock files of many tools, read into one form that drops nothing but layout and comments."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

Fields = set[tuple[str, str]]
"""Each a dotted key and a value."""

_LINE = re.compile(r"""("[^"]*"|'[^']*'|\S+?)(?::$|: +| +|$)(.*)""")
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*+[}\]])')


@dataclass
class Lock:
    packages: dict[tuple[str, str], Fields] = field(default_factory=dict)
    """By name and version."""
    rest: Fields = field(default_factory=set)
    """Whatever belongs to no package."""

    def add(self, name: Any, version: Any, entry: Any) -> None:
        if not isinstance(name, str) or not isinstance(version, str):
            raise ValueError("a package's name or version is not text")
        fields = {pair for pair in _flatten(entry) if pair not in (("name", name), ("version", version))}
        self.packages.setdefault((name, version), set()).update(fields)

    def keep(self, document: Any) -> "Lock":
        self.rest.update(_flatten(document))
        return self


def is_lock_file(path: str) -> bool:
    return _reader(path) is not None


def read_lock(path: str, text: str) -> Lock | None:
    """None if the text is not what its name promises."""
    reader = _reader(path)
    try:
        return reader(text) if reader else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _flatten(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _flatten(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _flatten(inner, key)
    elif key:
        yield key, value if isinstance(value, str) else "" if value == {} else json.dumps(value, default=str)


def _listed(document: Any, *keys: str) -> Lock:
    lock = Lock()
    for key in keys:
        for entry in document.pop(key, None) or ():
            lock.add(entry.get("name") or entry["identity"], entry.get("version", ""), entry)
    return lock.keep(document)


def _toml(text: str) -> Lock:
    import tomllib

    document = tomllib.loads(text)
    # Poetry and Cargo once kept their hashes apart from the packages.
    metadata = document.get("metadata", {})
    files = metadata.pop("files", {})
    for entry in document.get("package", ()):
        entry.setdefault("files", files.pop(entry["name"], []))
        key = f"checksum {entry['name']} {entry.get('version')} ({entry.get('source')})"
        entry.setdefault("checksum", metadata.pop(key, []))
    return _listed(
        {**document, "metadata": metadata or [], "metadata.files": files or []}, "package", "packages"
    )


def _composer(text: str) -> Lock:
    return _listed(json.loads(text), "packages", "packages-dev")


def _pipfile(text: str) -> Lock:
    document, lock = json.loads(text), Lock()
    for group in document.keys() - {"_meta"}:
        for name, entry in document.pop(group).items():
            lock.add(name, entry.pop("version", "").removeprefix("=="), {**entry, "groups": group})
    return lock.keep(document)


def _nuget(text: str) -> Lock:
    document, lock = json.loads(text), Lock()
    for target, entries in document.pop("dependencies").items():
        for name, entry in entries.items():
            lock.add(name, entry.pop("resolved", ""), {**entry, "groups": target})
    return lock.keep(document)


def _npm(text: str) -> Lock:
    document, lock = json.loads(text), Lock()
    entries = document.get("packages", {})
    for place in [place for place in entries if "node_modules/" in place]:
        entry = entries.pop(place)
        lock.add(place.rpartition("node_modules/")[2], entry.get("version", ""), entry)
    nested = [document.pop("dependencies", {})]
    while nested:
        for name, entry in nested.pop().items():
            nested.append(entry.pop("dependencies", {}))
            lock.add(name, entry.get("version", ""), entry)
    return lock.keep({**document, "packages": entries or []})


def _bun(text: str) -> Lock:
    document, lock = json.loads(_STRING_OR_TRAILING_COMMA.sub(r"\1", text)), Lock()
    for place, (spec, *details) in document.pop("packages", {}).items():
        name, version = _name_and_version(spec)
        lock.add(name, version, {} if place == name or place.endswith(f"/{name}") else {"alias": place})
        for detail in filter(None, details):
            key = "integrity" if str(detail).startswith("sha") else "source"
            lock.add(name, version, detail if isinstance(detail, dict) else {key: detail})
    return lock.keep(document)


def _go_sum(text: str) -> Lock:
    lock = Lock()
    for name, version, checksum in filter(None, map(str.split, text.splitlines())):
        key = "mod-hash" if version.endswith("/go.mod") else "hash"
        lock.add(name, version.removesuffix("/go.mod"), {key: checksum})
    return lock


def _indented(text: str) -> list[tuple[str, Any]]:
    """Each line with the lines that are indented under it. That is all the YAML that these tools write."""
    top: list[tuple[str, Any]] = []
    open_blocks = [(-1, top)]
    for line in text.splitlines():
        if (content := line.strip()) and not content.startswith("#"):
            depth = len(line) - len(line.lstrip())
            while open_blocks[-1][0] >= depth:
                open_blocks.pop()
            inner: list[tuple[str, Any]] = []
            open_blocks[-1][1].append((content, inner))
            open_blocks.append((depth, inner))
    return top


def _mapping(blocks: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, list[Any]] = {}
    for line, inner in blocks:
        key, value = (_bare(part) for part in _LINE.findall(line)[0])
        if value.startswith("{") and value.endswith("}"):
            inner, value = [*((item, []) for item in value[1:-1].split(", ") if item.strip()), *inner], ""
        values = mapping.setdefault(key, [])
        values += [value] if value or not inner else []
        values += [_mapping(inner)] if inner else []
    return {key: values[0] if len(values) == 1 else values for key, values in mapping.items()}


def _bare(text: str) -> str:
    return text.strip("\"'")


def _name_and_version(spec: str) -> tuple[str, str]:
    at = spec.index("@", 1)
    return spec[:at], spec[at + 1 :]


def _yarn(text: str) -> Lock:
    lock = Lock()
    for line, inner in _indented(text):
        entry = _mapping(inner)
        if line == "__metadata:":
            lock.keep({"__metadata": entry})
            continue
        for spec in line.removesuffix(":").split(", "):
            name, wanted = _name_and_version(_bare(spec))
            if entry.get("resolution") == f"{name}@npm:{entry['version']}":
                del entry["resolution"]
            lock.add(name, entry["version"], {**entry, "requested": wanted})
    return lock


def _pnpm(text: str) -> Lock:
    lock = Lock()
    for line, inner in _indented(text):
        if not re.match(r"\w+:|---$", line):
            raise ValueError("not a key")
        if line not in ("packages:", "snapshots:"):
            lock.keep(_mapping([(line, inner)]))
            continue
        for spec, entry in _mapping(inner).items():
            plain = spec.removeprefix("/").partition("(")[0]
            old_form = re.fullmatch(r"((?:@[^/]+/)?[^/@]+)/(\d[^_]*).*", plain)
            name, version = old_form.groups() if old_form else _name_and_version(plain)
            lock.add(name, version, {"value": entry} if entry and not isinstance(entry, dict) else entry)
    return lock


def _pub(text: str) -> Lock:
    document, lock = _mapping(_indented(text)), Lock()
    for name, entry in document.pop("packages").items():
        details = entry.pop("description")
        lock.add(name, entry["version"], entry)
        lock.add(name, entry["version"], details if isinstance(details, dict) else {"sdk": details})
    return lock.keep(document)


def _bundler(text: str) -> Lock:
    lock = Lock()
    for heading, inner in _indented(text):
        if not re.fullmatch(r"[A-Z ]+", heading):
            raise ValueError("not a heading")
        settings = [block for block in inner if block[0] != "specs:"]
        specs = [spec for line, under in inner if line == "specs:" for spec in under]
        for line, needs in specs or (inner if heading == "CHECKSUMS" else ()):
            name, version, checksum = re.findall(r"^(\S+) \(([^)]+)\) ?(.*)", line)[0]
            origin = _mapping(settings) if specs else {}
            lock.add(name, version, {**origin, "checksum": checksum or []})
            lock.add(name, version, {"dependencies": [need for need, _ in needs]})
        if not specs and heading != "CHECKSUMS":
            lock.keep({heading: _mapping(inner)})
    return lock


_READERS: dict[str, Callable[[str], Lock]] = {
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "Cargo.lock"), _toml),
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), _npm),
    **dict.fromkeys(("go.sum", "go.work.sum"), _go_sum),
    **dict.fromkeys(("Gemfile.lock", "gems.locked"), _bundler),
    "Pipfile.lock": _pipfile,
    "yarn.lock": _yarn,
    "pnpm-lock.yaml": _pnpm,
    "bun.lock": _bun,
    "composer.lock": _composer,
    "packages.lock.json": _nuget,
    "pubspec.lock": _pub,
}


def _reader(path: str) -> Callable[[str], Lock] | None:
    name = path.rpartition("/")[2]
    return _toml if re.fullmatch(r"pylock\.([^.]+\.)?toml", name) else _READERS.get(name)
