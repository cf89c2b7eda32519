"""What this package raises."""


class SandboxError(Exception):
    """The base class of this package's errors. The message tells the user what to do."""


class SandboxUnavailable(SandboxError):
    """No mechanism of confinement starts on this host."""
