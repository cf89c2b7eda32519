"""What this package raises."""


class SandboxError(Exception):
    """The base of this package's errors. The message is one that a user can act on."""


class SandboxUnavailable(SandboxError):
    """No mechanism of confinement starts on this host."""
