"""The context that files and a diff add to a request."""

import hashlib
import os
from collections import Counter
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import trio

from moot.errors import UsageError
from moot.evidence.checkout import CheckoutEvidence
from moot.evidence.content import decode, encoding_of, is_binary
from moot.evidence.items import SECRET_FILE, Item, SizeLimits, matcher, number
from moot.evidence.notebooks import AS_CELLS, cell_sources, is_notebook
from moot.evidence.patches import SavedPatch, as_patch, lock_bases
from moot.evidence.repository import (
    base_tree,
    digest_of,
    digests_of,
    repository_root,
    reviewed_tree,
    spans_of,
    without_reviewed,
)
from moot.evidence.summary import EvidenceSummary, Excess
from moot.requests import MAX_PARTS, EnsembleRequest
from moot.requests.council import CouncilRequest
from moot.runs.earlier import earlier_review, names_a_file
from moot.runs.services import Services
from moot_actors.calls.prompt_budget import fitting
from moot_actors.council.results import LeftOut, Reviewed
from moot_sandbox.git.changes import diff_base
from moot_sandbox.git.program import GitError, git_text, readable
from moot_sandbox.secrets.filter import SecretFilter

MAX_BYTES = 8 << 20

# Up to this many characters, a context that is too large is still numbered, and its refusal is exact.
_CHEAP = 100_000
_TOO_LARGE = f"is over {MAX_BYTES >> 20} MB, which is more than Moot reviews"

R = TypeVar("R", bound=EnsembleRequest)


@dataclass(frozen=True, kw_only=True)
class Sources:
    files: Sequence[str] = ()
    """The file `-` is `stdin`."""
    diff: str | None = None
    """None for no diff, "" for the uncommitted changes, or a revision."""
    exclude: Sequence[str] = ()
    stdin: BinaryIO | None = None
    uploads: Mapping[str, bytes] = field(default_factory=dict)
    """The content of those `files` that came from the web page, and so are not read from disk."""
    reviewed: Collection[str] | None = None
    """With `--since`: the digests of the hunks that need not be read again."""


async def with_evidence(request: R, services: Services, stdin: BinaryIO | None = None) -> R:
    """Return the request with its files and then its diff after its own context. Raises `UsageError`."""
    if not request.lacks_evidence:
        return request
    sources = Sources(files=request.files, diff=request.diff, exclude=request.exclude, stdin=stdin)
    if request.remote:
        _require_within(services.project, request.files)
    if isinstance(request, CouncilRequest) and request.since:
        earlier = await earlier_review(services, request)
        if earlier.reviewed is None:
            raise UsageError(f"--since: run {earlier.run_id} did not finish a review of a diff.")
        is_as_thorough = earlier.reviewed.thorough or not request.thorough
        reviewed = set(earlier.reviewed.hunks if is_as_thorough else ())
        sources = replace(sources, diff=request.diff or earlier.reviewed.base, reviewed=reviewed)
        if not names_a_file(request):
            request = request.model_copy(update={"since": earlier.run_id})
    # Preflight refuses the run if what a project's file excludes is not trusted.
    modes = services.load_config().config.modes
    part = request.max_context or modes.max_context_chars
    is_council = isinstance(request, CouncilRequest)
    most = MAX_PARTS * max(part, type(modes)().max_context_chars)
    limits = SizeLimits(part=part, file=most, total=most if is_council else max(part, _CHEAP))
    sources = replace(sources, exclude=(*modes.council.exclude, *sources.exclude))
    gathered, summary = await gather(
        services.project, sources, await services.secret_filter(), limits, is_council
    )
    context = "\n".join(filter(None, [request.context, gathered]))
    summary = summary.model_copy(
        update={"is_empty": summary.is_empty and not request.context, "own_length": len(request.context)}
    )
    return request.model_copy(update={"context": context, "evidence": summary})


async def gather(
    project: Path, sources: Sources, secrets: SecretFilter, limits: SizeLimits, for_review: bool = False
) -> tuple[str, EvidenceSummary]:
    """Return the numbered text without its secrets, and what a report must say of it.

    Far too much is neither read to its end nor numbered: the text is then empty. Raises `UsageError`.
    """
    items: list[Item] = []
    every: list[Item] = []
    size = 0
    async with aclosing(_items(project, sources, secrets, limits)) as found:
        async for whole in found:
            every.append(whole)
            if (item := without_reviewed(whole, sources.reviewed) if sources.reviewed else whole) is None:
                continue
            items.append(item)
            if (size := size + item.size) > limits.total:
                return "", EvidenceSummary(excess=_excess(items, size, limits.total))
    # Only now does the filter know the values of every secret file.
    text = "".join(secrets.hide(number(item), item.path, numbered=True) for item in items)
    more = await _from_repository(project, sources, secrets, every, items) if for_review else {}
    if items != every:
        unrecorded = secrets.unrecorded()
        whole_files = (unrecorded.hide(number(item), item.path, numbered=True) for item in every)
        more["whole_diff"] = "".join(fitting(whole_files, MAX_BYTES))
    return text, EvidenceSummary(
        **more,
        left_out=[
            LeftOut(path=item.path, reason=item.unread, excluded=item.excluded)
            for item in items
            if item.unread
        ],
        withheld=secrets.withheld,
        notes=[item.remark for item in items if item.remark],
        is_empty=all(item.unread and not item.body for item in items if item.kind != "prose"),
    )


async def _from_repository(
    project: Path, sources: Sources, secrets: SecretFilter, every: list[Item], shown: list[Item]
) -> dict[str, Any]:
    """Return the fields of the summary that only a review of the checkout's own files has."""
    if (root := await repository_root(project)) is None:
        return {}
    tree = reviewed_tree(root, sources.exclude)
    fields: dict[str, Any] = {"spans": {item.path: spans_of(item) for item in every}}
    if sources.diff is None:
        # A saved patch, or a file from elsewhere, may be about other code than this.
        own = {str(root / path) for path in await tree.paths()}
        is_own = all(item.form == "lines" and os.path.realpath(project / item.path) in own for item in shown)
        return fields | {"in_repository": is_own}
    from moot.evidence.background import Background

    base = await diff_base(root, sources.diff or None)
    before = base_tree(root, base, sources.exclude)
    return fields | {
        "in_repository": True,
        "excerpts": await Background(root, base, tree, before, secrets).excerpts(shown),
        "reviewed": Reviewed(
            base=base,
            head=await git_text(root, "rev-parse", "--verify", "--quiet", "HEAD", ok=(0, 1)) or None,
            hunks=[digest for item in every for digest in digests_of(item)],
            files={item.path: digest_of(item) for item in every},
        ),
    }


def _require_within(project: Path, files: Sequence[str]) -> None:
    for name in files:
        file = Path(os.path.realpath(project / name.replace("\0", "")))
        if (
            not file.is_relative_to(project)
            or ".git" in file.relative_to(project).parts
            or not file.is_file()
        ):
            raise UsageError(f"files: {name[:200]!r} is not a file of the project.")


def _excess(items: list[Item], size: int, limit: int) -> Excess:
    sizes: Counter[str] = Counter()
    digest = hashlib.sha256()
    for item in items:
        sizes[item.path] += item.size
        digest.update(item.body.encode(errors="replace"))
    return Excess(characters=size, limit=limit, sha256=digest.hexdigest(), largest=sizes.most_common(5))


async def _items(
    project: Path, sources: Sources, secrets: SecretFilter, limits: SizeLimits
) -> AsyncGenerator[Item, None]:
    is_excluded = matcher(sources.exclude)
    size = 0
    for name in dict.fromkeys(sources.files):
        if (data := sources.uploads.get(name)) is None:
            data = await trio.to_thread.run_sync(_read, project, name, sources.stdin, abandon_on_cancel=True)
        if (size := size + len(data)) > MAX_BYTES:
            raise UsageError(f"--file {readable(name)}: the input {_TOO_LARGE}. Pass less.")
        path, text = _shown_path(project, name), _decode(name, data)
        # A patch is numbered by the lines that it changes, since that is where its findings are.
        if patch := as_patch(name, text):
            bases = await lock_bases(project, patch)
            for item in SavedPatch(path, secrets, limits, is_excluded, bases).items(patch):
                yield item
        else:
            yield _whole_file(
                Item(path, "file", body=text, form="lines"),
                project / name,
                secrets,
                limits,
                is_excluded(path),
            )
    if sources.diff is None:
        return
    try:
        root = Path(await git_text(project, "rev-parse", "--show-toplevel"))
        checkout, count = CheckoutEvidence(root, secrets, limits, is_excluded), 0
        for batch in await checkout.batches(sources.diff or None):
            for item in await checkout.items(batch):
                count += 1
                yield item
    except GitError as error:
        raise UsageError(f"--diff: {error}") from None
    if not count and sources.reviewed is None:
        raise UsageError(
            f"--diff: the diff is empty; nothing has changed since the merge base with {sources.diff}."
            if sources.diff
            else "--diff: the diff is empty; there are no uncommitted changes. "
            "To review a branch, name its base, as in --diff=main."
        )


def _whole_file(
    item: Item, location: Path, secrets: SecretFilter, limits: SizeLimits, is_excluded: bool
) -> Item:
    if is_excluded:
        return item.left_out_as_asked()
    # A link's own name says nothing of what it leads to.
    for name in (item.path, readable(str(location)), readable(os.path.realpath(location))):
        if secrets.is_secret_file(name):
            if len(item.body) > limits.share:
                return item.left_out(SECRET_FILE)
            return replace(item, body=secrets.hide_file(name, item.body), unread=SECRET_FILE)
    if is_notebook(item.path) and (cells := cell_sources(item.body)) is not None:
        return replace(item, body=cells).noting(AS_CELLS)
    return item


def _read(project: Path, name: str, stdin: BinaryIO | None) -> bytes:
    try:
        if name != "-":
            with (project / name).open("rb") as file:
                return file.read(MAX_BYTES + 1)
        if stdin and not stdin.isatty() and (data := stdin.read(MAX_BYTES + 1)).strip():
            return data
    except OSError as error:
        raise UsageError(f"--file {readable(name)}: {error.strerror or error}.") from None
    raise UsageError("--file -: nothing was piped to standard input.")


def _decode(name: str, data: bytes) -> str:
    if is_binary(data):
        raise UsageError(f"--file {readable(name)}: it is a binary file, and only text can be reviewed.")
    try:
        return decode(data, errors="strict")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        encoding = encoding_of(data).removesuffix("-sig").upper()
        raise UsageError(
            f"--file {readable(name)}: line {line} is not {encoding}. Convert it to UTF-8."
        ) from None


def _shown_path(project: Path, name: str) -> str:
    path = project / name
    return (
        "stdin"
        if name == "-"
        else readable(str(path.relative_to(project)) if project in path.parents else name)
    )
