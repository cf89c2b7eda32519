"""The ecosystems that Moot knows. To add one, write its file and list it here."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.cmake import CMake, Meson
from moot_sandbox.ecosystems.conda import Conda
from moot_sandbox.ecosystems.go import Go
from moot_sandbox.ecosystems.jvm import Jvm
from moot_sandbox.ecosystems.make import Make
from moot_sandbox.ecosystems.node import Node
from moot_sandbox.ecosystems.pre_commit import PreCommit
from moot_sandbox.ecosystems.python import Python
from moot_sandbox.ecosystems.rust import Rust

T = TypeVar("T")

ECOSYSTEMS: tuple[Ecosystem, ...] = (
    Python(),
    Conda(),
    Node(),
    Rust(),
    Go(),
    Jvm(),
    CMake(),
    Meson(),
    Make(),
    PreCommit(),
)
"""Checks run in this order. Where guesses or doubts compete, the later ecosystem's is used."""


def collect(ask: Callable[[Ecosystem], Iterable[T]]) -> tuple[T, ...]:
    """Ask every ecosystem, and return all the answers in order."""
    return tuple(answer for ecosystem in ECOSYSTEMS for answer in ask(ecosystem))


def any_pattern(ask: Callable[[Ecosystem], Iterable[str]], *common: str) -> str:
    """Return a regular expression that matches what any of the ecosystems' or the `common` ones does."""
    return f"(?:{'|'.join((*common, *collect(ask))) or '(?!)'})"
