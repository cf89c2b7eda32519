"""Turns files that were added on the web page into context, through the same secret filter as `--file`."""

from pydantic import Field

from moot.errors import UsageError
from moot.evidence.items import SizeLimits
from moot.requests import Text
from moot.runs.gathering import Sources, gather
from moot.runs.services import Services
from moot_records import Record
from moot_sandbox.secrets.filter import SecretFilter

MAX_UPLOADS = 200


class Upload(Record):
    """A text file from the caller's machine."""

    name: Text = Field(min_length=1, max_length=300, pattern=r"^[^\x00]+$")
    content: Text


class Uploads(Record):
    """Send all files of one request together: a value from one `.env` is then hidden in the others too."""

    files: list[Upload] = Field(max_length=MAX_UPLOADS)


class FilteredFile(Record):
    name: str
    text: str = ""
    """With line numbers and without secrets, ready to be added to a request's `context`."""
    has_secrets: bool = False
    """Whether placeholders stand for some of its values."""
    problem: str | None = None
    """Why it has no text."""


class FilteredFiles(Record):
    files: list[FilteredFile]
    """In the order in which they were sent."""


async def filter_uploads(uploads: Uploads, services: Services) -> FilteredFiles:
    modes = services.load_config().config.modes
    size = modes.max_context_chars
    limits = SizeLimits(part=size, file=size, total=size)

    async def filtered(upload: Upload, secrets: SecretFilter) -> FilteredFile:
        name = upload.name
        sources = Sources(
            files=[name], uploads={name: upload.content.encode()}, exclude=modes.council.exclude
        )
        try:
            text, summary = await gather(services.project, sources, secrets, limits)
        except UsageError as error:
            return FilteredFile(name=name, problem=str(error).removeprefix(f"--file {name}: "))
        if summary.excess:
            return FilteredFile(name=name, problem=f"the context is limited to {size:,} characters.")
        if summary.is_empty and summary.left_out:
            return FilteredFile(name=name, problem=f"{summary.left_out[0].reason}.")
        return FilteredFile(name=name, text=text, has_secrets=bool(summary.withheld))

    secrets = await services.secret_filter()
    for upload in uploads.files:  # The first pass only teaches the filter the values in every secret file.
        await filtered(upload, secrets)
    return FilteredFiles(files=[await filtered(upload, secrets.unrecorded()) for upload in uploads.files])
