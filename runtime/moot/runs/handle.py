"""A caller's hold on a run that it does not wait for."""

import trio

from moot.errors import MootError
from moot.runs.run import Run
from moot_actors.kernel.results import RunResult


class RunHandle:
    """A run that goes on whatever becomes of the task that started it."""

    def __init__(self, run: Run, nursery: trio.Nursery) -> None:
        self.run_id = run.id
        self._run: Run | None = run
        self._done = trio.Event()
        self._outcome: RunResult | MootError = MootError("the runtime was cancelled before the run ended")
        nursery.start_soon(self._conduct, run, name=f"run {run.id}")

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def cancel(self) -> None:
        """Its result will be `cancelled`, with what it had."""
        if self._run:
            self._run.cancel_scope.cancel()

    async def wait(self) -> None:
        """Cancelling the wait leaves the run going."""
        await self._done.wait()

    async def result(self) -> RunResult:
        """Wait for the result. Raises `UsageError` if preflight found a wrong argument."""
        await self.wait()
        if isinstance(self._outcome, MootError):
            raise self._outcome
        return self._outcome

    async def _conduct(self, run: Run) -> None:
        try:
            self._outcome = await run.conduct()
        except MootError as error:
            self._outcome = error
        finally:
            self._run = None
            self._done.set()
