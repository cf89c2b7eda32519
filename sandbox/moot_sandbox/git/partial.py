"""A partial clone, which lacks the contents of some files until they are fetched."""

from pathlib import Path

import trio

from moot_sandbox.git.program import git, git_text
from moot_sandbox.git.staging import list_tree
from moot_sandbox.git.user_checkout import UserCheckout

FETCH_SECONDS = 120


async def promisor_remote(root: Path) -> str | None:
    """Return the remote from which a partial clone fetches what it lacks, or None for a complete clone."""
    keys = await git_text(
        root, "config", "--name-only", "--get-regexp", r"^remote\..*\.promisor$", "true", ok=(0, 1)
    )
    return keys.split("\n")[0].removeprefix("remote.").removesuffix(".promisor") or None


async def absent_files(checkout: UserCheckout) -> list[str]:
    """Fetch what the base commit lacks, and return the paths whose contents could not be fetched."""
    root = checkout.root
    remote = await promisor_remote(root)
    if not remote or not (missing := await _missing(checkout)):
        return []
    flags = ("--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin")
    with trio.move_on_after(FETCH_SECONDS):
        wanted, settings = "\n".join([*missing, ""]).encode(), ["fetch.negotiationAlgorithm=noop"]
        await git(root, "fetch", *flags, "--", remote, stdin=wanted, settings=settings, ok=range(256))
    missing = await _missing(checkout)
    return [path for path, entry in (await list_tree(root, checkout.commit)).items() if entry.id in missing]


async def _missing(checkout: UserCheckout) -> set[str]:
    walk = ("rev-list", "--objects", "--quiet", "--missing=print", f"{checkout.commit}^{{tree}}", "--")
    return {line[1:] for line in (await git_text(checkout.root, *walk)).split("\n") if line.startswith("?")}
