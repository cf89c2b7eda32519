"""The routes under /v1. Each translates between HTTP and the host, and decides nothing itself."""

import operator
from collections.abc import AsyncIterator
from functools import reduce
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from moot.errors import MootError
from moot.faces.host.branches import Branches, list_branches
from moot.faces.host.host import EventPage, Host, Pending, RunPrompt
from moot.faces.host.submissions import (
    MAX_WAIT_SECONDS,
    Channel,
    read_arguments,
    read_run_submission,
    read_submission,
    run_tools,
    submission_model,
)
from moot.faces.host.uploads import FilteredFiles, Uploads, filter_uploads
from moot.faces.server.endpoints import (
    EVENT_STREAM,
    Endpoint,
    json_body,
    json_response,
    parameters,
    query_values,
)
from moot.faces.server.errors import Code, HttpError
from moot.modes.availability import WorkModes
from moot.operations import Action, AnyOperation, load
from moot.registry import offered_by
from moot.reports.render import Format, render
from moot.state.results import to_json
from moot.state.stored_run import StoredRun
from moot.state.tables import RunEntry
from moot_actors.kernel.events import Event
from moot_actors.kernel.results import RunPlan
from moot_records import Record

HEARTBEAT_SECONDS = 15
MAX_EVENT_NUMBER = 2**31

JSON = "application/json"
_REPORT_TYPES: dict[Format, str] = {
    "html": "text/html",
    "markdown": "text/markdown",
    "sarif": "application/sarif+json",
}
# A report quotes models and users. Opened on its own, it gets no script and no origin.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'"

# These routes had their ids before the routes were built from the operations.
_OPERATION_IDS = {"apply": "apply_patch", "undo": "undo_run", "runs": "list_runs"}


class SubmitHeaders(Record):
    """The optional headers of a new run."""

    idempotency_key: str | None = Field(None, alias="Idempotency-Key", min_length=1, max_length=255)
    """The same key and request give the same run, for as long as that run is kept."""
    client: str | None = Field(None, alias="Moot-Client", max_length=100)
    """Clients take turns in the queue. Without this, a client is its address."""


class Accepted(Record):
    """The run has been stored."""

    version: Literal[1] = 1
    run_id: str
    status: str
    """`queued` or `running`, or that of the result if there is one already."""


class StatusQuery(Record):
    """The query of a request for a run's state."""

    wait_seconds: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS)
    """Wait up to this long for the result."""


class EventsQuery(Record):
    """Where a stream of events starts."""

    after: int = Field(default=0, ge=0, le=MAX_EVENT_NUMBER)
    """The id of the last event that was seen."""


class EventsHeaders(Record):
    """A client that reconnects to a stream of events sends these headers."""

    after: int | None = Field(None, alias="Last-Event-ID", ge=0, le=MAX_EVENT_NUMBER)
    """Takes the place of `after`."""


class Approval(Record):
    """The optional body of an approval."""

    model_config = ConfigDict(extra="forbid")

    plan: RunPlan | None = None
    """The plan that the user saw. If the run has another by now, the answer is 409."""


class ReportQuery(Record):
    """A report's format."""

    format: Literal["html", "markdown", "sarif"] = "html"


def route_of(operation: AnyOperation) -> tuple[str, str]:
    """Return its method and path. One that takes a run's id is served under that run."""
    if operation.starts_run:
        return "POST", "/v1/runs"
    folder = "/v1/runs/{id}" if "run_id" in operation.request.model_fields else "/v1"
    return "GET" if operation.read_only else "POST", f"{folder}/{operation.name}"


class Api:
    """Holds the handlers of the routes under /v1. Their docstrings go into the OpenAPI document."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def endpoints(self) -> list[Endpoint]:
        """Return each route with its description."""
        run = "/v1/runs/{id}"
        run_state = reduce(operator.or_, [Pending, *(load(name).result for name in run_tools())])
        submissions = reduce(operator.or_, [submission_model(name, "body") for name in run_tools()])
        actions = [each for name in offered_by("http") if isinstance(each := load(name), Action)]
        return [
            Endpoint(
                "POST",
                "/v1/runs",
                self.submit_run,
                {JSON: Accepted},
                status=202,
                body=Annotated[submissions, Field(discriminator="tool")],
                headers=SubmitHeaders,
                errors=("conflict", "queue_full", "draining"),
            ),
            *(self._endpoint_of(action, run_state) for action in actions),
            Endpoint("GET", run, self.get_run, {JSON: run_state}, query=StatusQuery),
            Endpoint(
                "GET",
                f"{run}/events",
                self.stream_events,
                {EVENT_STREAM: Event},
                query=EventsQuery,
                headers=EventsHeaders,
            ),
            Endpoint(
                "GET",
                f"{run}/report",
                self.get_report,
                {"text/html": str, "text/markdown": str, "application/sarif+json": dict},
                query=ReportQuery,
                errors=("conflict",),
            ),
            Endpoint("POST", f"{run}/cancel", self.cancel_run, {JSON: run_state}, errors=("conflict",)),
            Endpoint(
                "POST",
                f"{run}/approve",
                self.approve_plan,
                {JSON: RunPlan},
                body=Approval,
                body_is_required=False,
                errors=("conflict", "draining"),
            ),
            Endpoint("GET", f"{run}/prompt", self.get_prompt, {JSON: RunPrompt}),
            Endpoint("DELETE", run, self.delete_run, {JSON: RunEntry}, errors=("conflict",)),
            Endpoint("POST", "/v1/files", self.filter_files, {JSON: FilteredFiles}, body=Uploads),
            Endpoint("GET", "/v1/branches", self.get_branches, {JSON: Branches}),
            Endpoint("GET", "/v1/modes", self.get_modes, {JSON: WorkModes}, errors=("config",)),
        ]

    def _endpoint_of(self, action: Action[Any, Any], run_state: Any) -> Endpoint:
        channel: Channel = "query" if action.read_only else "body"
        model = submission_model(action.name, channel)

        async def perform(request: Request) -> Response:
            arguments = query_values(model, request) if action.read_only else await json_body(request)
            submission = read_submission(action.name, arguments, channel, request.path_params.get("id"))
            result = await self._host.perform(action, submission.request)
            if isinstance(result, Pending):
                result = await self._host.wait(result.run_id, submission.wait_seconds)
            return json_response(result)

        perform.__name__ = _OPERATION_IDS.get(action.name, action.name)
        perform.__doc__ = action.help.partition("\n")[0]
        method, path = route_of(action)
        returns = {JSON: run_state if action.result is StoredRun else action.result}
        if action.read_only:
            return Endpoint(method, path, perform, returns, query=model)
        needs_body = any(field.is_required() for field in model.model_fields.values())
        errors: tuple[Code, ...] = ("conflict", "draining")
        return Endpoint(
            method, path, perform, returns, body=model, body_is_required=needs_body, errors=errors
        )

    async def submit_run(self, request: Request) -> Response:
        """Queue the run that `tool` names. It is stored before this answers."""
        given = parameters(SubmitHeaders, request.headers)
        submission = read_run_submission(await json_body(request))
        run_id = await self._host.submit(
            submission.request,
            client=given.client or request.scope["client"][0],
            idempotency_key=given.idempotency_key,
        )
        status = (await self._host.wait(run_id, submission.wait_seconds)).status
        return json_response(Accepted(run_id=run_id, status=status), 202, {"Location": f"/v1/runs/{run_id}"})

    async def get_run(self, request: Request) -> Response:
        """The result, or the status `queued` or `running` until there is one."""
        seconds = parameters(StatusQuery, request.query_params).wait_seconds
        return json_response(await self._host.wait(request.path_params["id"], seconds))

    async def stream_events(self, request: Request) -> Response:
        """Progress as server-sent events, from the first or after a given id, until the run has ended."""
        run_id = request.path_params["id"]
        after = parameters(EventsHeaders, request.headers).after
        if after is None:
            after = parameters(EventsQuery, request.query_params).after
        first = await self._host.events(run_id, after=after)
        return StreamingResponse(
            self._event_stream(run_id, after, first),
            media_type=EVENT_STREAM,
            headers={"X-Accel-Buffering": "no"},
        )

    async def get_report(self, request: Request) -> Response:
        """The report of a run that has a result, or of a campaign so far."""
        format = parameters(ReportQuery, request.query_params).format
        result = await self._host.status(request.path_params["id"])
        if isinstance(result, Pending):
            if (so_far := await self._host.report_so_far(result.run_id)) is None:
                raise HttpError(
                    "conflict", f"Run {result.run_id} is {result.status}, so it has no report yet."
                )
            result = so_far
        headers = {"Content-Security-Policy": _REPORT_POLICY}
        return Response(render(result, format), headers=headers, media_type=_REPORT_TYPES[format])

    async def cancel_run(self, request: Request) -> Response:
        """Cancel a run, and return what it had. A finished run keeps its result."""
        return json_response(await self._host.cancel(request.path_params["id"]))

    async def approve_plan(self, request: Request) -> Response:
        """Approve a run's plan, and run its stored request. Later runs within that plan need no approval."""
        approval = read_arguments(Approval, await json_body(request))
        return json_response(await self._host.approve(request.path_params["id"], approval.plan))

    async def filter_files(self, request: Request) -> Response:
        """Number text files and hide their secrets as `--file` does, for use in `context`."""
        uploads = read_arguments(Uploads, await json_body(request))
        return json_response(await filter_uploads(uploads, self._host.services))

    async def get_prompt(self, request: Request) -> Response:
        """What the run was asked, in full."""
        return json_response(await self._host.prompt(request.path_params["id"]))

    async def delete_run(self, request: Request) -> Response:
        """Delete a run that was refused."""
        return json_response(await self._host.forget(request.path_params["id"]))

    async def get_branches(self, request: Request) -> Response:
        """The branches that a review's `diff` can name, and the project's default one."""
        return json_response(await list_branches(self._host.services.project))

    async def get_modes(self, request: Request) -> Response:
        """Which of Agent, Council and Arena can be used now, and how each is shown."""
        return json_response(await self._host.runtime.modes())

    async def _event_stream(self, run_id: str, after: int, page: EventPage) -> AsyncIterator[str]:
        while not page.ended:
            frames = (f"id: {n}\nevent: {event.type}\ndata: {to_json(event)}\n\n" for n, event in page.events)
            yield "".join(frames) or ": waiting\n\n"
            after = page.events[-1][0] if page.events else after
            try:
                page = await self._host.events(run_id, after=after, seconds=HEARTBEAT_SECONDS)
            except MootError:
                return  # The status has been sent. A client that reconnects is told the cause.
