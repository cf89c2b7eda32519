"""What checks and contestants are given from outside the sandbox. Results hold these records."""

from typing import Annotated

from pydantic import Field

from moot_records import Record

Port = Annotated[int, Field(ge=1, le=65_535, strict=True)]


class Service(Record):
    command: Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
    """A shell command that runs the server in the foreground. It keeps its data in `$TMPDIR`."""
    port: Port
    """The loopback port that it listens on."""
