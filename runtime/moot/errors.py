"""What Moot raises. A refusal or a failed run is a result, not an exception."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moot_actors.kernel.results import Status


class MootError(Exception):
    """The base of Moot's errors. The message is one that a user can act on."""


class UsageError(MootError, ValueError):
    """An argument is wrong."""


class ConfigError(MootError):
    """A config file is wrong. The message names the file, the key and the cause."""


class StateError(MootError):
    """The state folder cannot be read or written."""


class Refused(Exception):
    """A preflight check failed. Callers never see this: the runtime turns it into a result."""

    def __init__(self, status: "Status", message: str) -> None:
        super().__init__(message)
        self.status = status
