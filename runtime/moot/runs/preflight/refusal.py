from moot_actors.kernel.results import Status


class Refused(Exception):
    """A gate said no. The runtime turns this into a result."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status
