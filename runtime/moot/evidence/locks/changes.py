"""What changed between two versions of a lock file.

A field is omitted only where it is known to be routine and its package is new or has a new version.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from moot.evidence.locks.formats import Fields, Lock, read_lock

_DESCRIBES = re.compile(
    r"(?:description|licen[cs]e|funding|authors|support|keywords|homepage|deprecated|time|notification-url)\b"
)
_ROUTINE = re.compile(
    r"(?:\w*[-_]?[dD]ependencies\w*|requires?|requires[-_]\w+|require-dev|requested|metadata|extras?|engines"
    r"|optional|optionalPeers|dev|devOptional|peer|os|cpu|libc|bin|hasBin|markers?|resolution-markers|groups"
    r"|category|python-versions|summary|languageName|linkType|conditions|type|autoload|autoload-dev|suggest"
    r"|conflict|dependency)(?:\.|$)"
)
_FILE_DETAIL = re.compile(r"(?:wheels|sdist|files|dist|source)\.(?:size|upload[-_]time|name|file|type)$")
_HASH_KEY = re.compile(r"(?:hash|hashes|integrity|checksum|sha\d+|shasum|contentHash|reference)$")
_HASH = re.compile(r"[\w:+/= -]*")
_ELSEWHERE = re.compile(r"^(?:\S*://|git[@+:]|github:|file:|link:|npm:[@a-z])")
_GITHUB = re.compile(r"https://(?:api\.github\.com/repos/(.+)/zipball/\w+|github\.com/([^#?]+)\.git)")
_URL = re.compile(r"((?:\w+\+)?https?://[^/?#\s]+)([^?\s]*)")
# Anyone can publish there, so the host does not say whose package it is.
_FORGE = re.compile(r"git|bitbucket|amazonaws|googleapis")
_COMMENT = re.compile(r"^[ \t]*(#.*?)\r?$", re.MULTILINE)
MAX_NAME_CHARACTERS = 200


@dataclass(frozen=True)
class LockSummary:
    lines: list[str]
    unlisted: int
    """How many routine packages were counted and not named."""


@dataclass(frozen=True)
class _Package:
    version: str
    sources: frozenset[str]
    hashed: bool
    unusual: frozenset[tuple[str, str]]


def summarise_change(path: str, old_text: str, new_text: str, room: int) -> LockSummary | None:
    """None if either side cannot be read, or nothing explains the change.

    Lists of routine packages take about `room` characters. Everything else is always listed.
    """
    old, new = (read_lock(path, text) if text else Lock() for text in (old_text, new_text))
    if old is None or new is None or not (old.packages or new.packages):
        return None
    if old.packages == new.packages and old.rest == new.rest:
        return None
    for lock, text in ((old, old_text), (new, new_text)):
        lock.rest.update(("comment", comment) for comment in _COMMENT.findall(text))
    lines: list[str] = []
    lists: dict[str, list[str]] = defaultdict(list)
    gone, arrived = _only_in(old, new), _only_in(new, old)
    for name, packages in arrived.items():
        before = gone.pop(name, [])
        for package in packages:
            lines += _describe_new(name, package, before, lists)
    lists["removed"] = [
        f"{name} {package.version}" for name, packages in gone.items() for package in packages
    ]
    for key in sorted(old.packages.keys() & new.packages.keys()):
        if old.packages[key] != new.packages[key]:
            changes = "; ".join(_at_same_version(*key, old.packages[key], new.packages[key]))
            lists[f"same version, {changes}"].append(" ".join(key))
    if new_text:
        lines += _differences(old.rest, new.rest)
    # In a file that was there before, an added package is what a reviewer most needs to see.
    listed, unlisted = _lists(lists, room, always="added" if old_text else None)
    return LockSummary([*lines, *listed], unlisted)


def _only_in(lock: Lock, other: Lock) -> dict[str, list[_Package]]:
    found = defaultdict(list)
    for name, version in sorted(lock.packages.keys() - other.packages.keys()):
        found[name].append(_describe(name, version, lock.packages[name, version]))
    return found


def _describe(name: str, version: str, fields: Fields) -> _Package:
    sources, unusual, hashed = set(), set(), False
    for key, value in fields:
        if _DESCRIBES.match(key):
            continue
        if _ELSEWHERE.search(value):
            sources.add(_source(name, version, value))
        elif _is_hash(key, value):
            hashed = hashed or bool(value)
        elif not (_ROUTINE.match(key) or _FILE_DETAIL.match(key)):
            unusual.add((key, value))
    return _Package(version, frozenset(sources), hashed, frozenset(unusual))


def _is_hash(key: str, value: str) -> bool:
    return bool(_HASH_KEY.search(key) and _HASH.fullmatch(value))


def _source(name: str, version: str, address: str) -> str:
    """The host alone, where the address is that of this very package and version in a registry."""
    if github := _GITHUB.fullmatch(address):  # Composer's packages, which are named as repositories are.
        repository = github[1] or github[2]
        return f"https://github.com/{'(its own name)' if repository.lower() == name else repository}"
    url = _URL.fullmatch(address)
    if not url or _FORGE.search(url[1]) or ".." in url[2] or len(name + version) > MAX_NAME_CHARACTERS:
        return address
    path, file = _folded(url[2].partition("#")[0]), _folded(f"{name.rpartition('/')[2]}-{version}")
    if "/-/" in url[2]:  # An npm registry, where the folder says whose package it is.
        host, own = url[1], f"/{_folded(name)}/-/{file}-tgz"
        return host + url[2][: len(path) - len(own)] if path.endswith(own) else address
    return url[1] if path.rpartition("/")[2].startswith(f"{file}-") else address


def _folded(text: str) -> str:
    return text.lower().replace("_", "-").replace(".", "-")


def _describe_new(
    name: str, now: _Package, before: list[_Package], lists: dict[str, list[str]]
) -> Iterator[str]:
    origin = f" from {_all(now.sources)}" if now.sources else ""
    if not before:
        remark = f" ({_all(f'{key} = {value}' for key, value in now.unusual)})" if now.unusual else ""
        lists[f"added{origin}{remark}"].append(f"{name} {now.version}")
        return
    move = f"{name} {_all(package.version for package in before)} -> {now.version}"
    last = before[-1]
    remarks = list(_differences(set(last.unusual), set(now.unusual)))
    if not now.sources <= last.sources or (last.sources and not now.sources):
        remarks.insert(0, f"SOURCE CHANGED from {_all(last.sources)} to {_all(now.sources)}")
    if last.hashed and not now.hashed:
        remarks.append("HASH REMOVED")
    if remarks:
        yield f"{move}: {'; '.join(remarks)}"
    else:
        lists[f"new version{origin}"].append(move)


def _at_same_version(name: str, version: str, old: Fields, new: Fields) -> Iterator[str]:
    lost, gained = ({pair for pair in side if _is_hash(*pair)} for side in (old - new, new - old))
    if lost or gained:
        what = "CHANGED" if lost and gained else "REMOVED" if lost else "ADDED"
        yield f"HASH {what} from {_hashes(lost)} to {_hashes(gained)}"
    before, now = _describe(name, version, old).sources, _describe(name, version, new).sources
    if before != now:
        yield f"SOURCE CHANGED from {_all(before - now)} to {_all(now - before)}"
    files = {(key, value) for key, value in old ^ new if _FILE_DETAIL.match(key) or _is_source(key, value)}
    if before == now and not (lost or gained):  # Nothing else explains an address that changed.
        files = {pair for pair in files if not _is_source(*pair)}
    if files and before == now:
        yield f"its files' details changed ({_all({key for key, _ in files})})"
    yield from _differences(old - lost - files, new - gained - files)


def _is_source(key: str, value: str) -> bool:
    return bool(_ELSEWHERE.search(value)) and not _DESCRIBES.match(key)


def _hashes(fields: Fields) -> str:
    return min((value for _, value in fields), default="none") + (
        f" and {len(fields) - 1} more" if len(fields) > 1 else ""
    )


def _differences(old: Fields, new: Fields) -> Iterator[str]:
    values: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, fields in enumerate((old - new, new - old)):
        for key, value in fields:
            values[key][side].append(value or '""')
    for key, (lost, gained) in sorted(values.items()):
        if lost and gained:
            yield f"{key}: {_all(lost)} -> {_all(gained)}"
        else:
            yield f"{key}: {'added' if gained else 'removed'} {_all(gained or lost)}"


def _all(values: Iterable[str]) -> str:
    return ", ".join(sorted(values)) or "none"


def _lists(lists: dict[str, list[str]], room: int, always: str | None) -> tuple[list[str], int]:
    """The short lists come first, so that a rare source is always named."""
    lines = []
    unlisted: Counter[str] = Counter()
    for title, items in sorted(lists.items(), key=lambda entry: (len(entry[1]), entry[0])):
        named: list[str] = []
        for item in items:
            room -= len(item) + 2
            if room >= 0 or not named or (always and title.startswith(always)):
                named.append(item)
            else:
                unlisted[title] += 1
        more = f", and {unlisted[title]:,} more" if unlisted[title] else ""
        lines += [f"{title}: {', '.join(named[:20])}{'' if named[20:] else more}"] if named else []
        for start in range(20, len(named), 20):
            lines.append(f"  {', '.join(named[start : start + 20])}{'' if named[start + 20 :] else more}")
    return lines, unlisted.total()
