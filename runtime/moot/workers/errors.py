"""These errors say what went wrong between a coordinator and its workers."""

from moot.errors import MootError
from moot_actors.kernel.supervision import Setback


class WorkerError(MootError, Setback):
    """A job could not be done on the workers."""


class Unreachable(WorkerError):
    """The Temporal server cannot be used."""


class Unclaimed(WorkerError):
    """No one took a message from its queue in time."""


class Lost(WorkerError):
    """A message was taken from its queue, but no usable reply came."""


class Declined(WorkerError):
    """A worker will not do what it was asked. Another may."""
