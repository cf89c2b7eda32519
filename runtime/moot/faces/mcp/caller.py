"""The client at the other end of one tool call: telling it of progress, and asking its user."""

import hashlib

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.types import (
    CallToolRequestParams,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    InputRequiredResult,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from moot.reports.text import one_line
from moot.runs.approval import ApprovalRequest

MAX_PROGRESS_CHARACTERS = 300

# Clients accept a form without fields by themselves, and fill in defaults. So it has a field with no default.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Yes, I approve"}},
    "required": ["approve"],
}


class InputRequired(Exception):
    """The call must end with this result. The client asks its user, and calls again with the answer."""

    def __init__(self, result: InputRequiredResult) -> None:
        self.result = result


class Caller:
    def __init__(self, context: ServerRequestContext[object], params: CallToolRequestParams) -> None:
        self._session = context.session
        self._request_id = context.request_id
        self._calls_again = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._answers = params.input_responses or {}
        self._reports = 0

    @property
    def can_ask(self) -> bool:
        declared = self._session.client_capabilities
        elicitation = declared.elicitation if declared else None
        # One that names no mode takes forms.
        return elicitation is not None and (elicitation.form is not None or elicitation.url is None)

    @property
    def brings_answers(self) -> bool:
        return bool(self._answers)

    async def report(self, message: str) -> None:
        """Does nothing unless the client asked for progress. How much is left is never known."""
        self._reports += 1
        await self._session.report_progress(self._reports, message=one_line(message, MAX_PROGRESS_CHARACTERS))

    async def ask(self, request: ApprovalRequest) -> bool | None:
        """None if the client failed to ask. Raises `InputRequired` where a server may send no request."""
        lines = [one_line(request.question), "", *map(one_line, request.details)]
        message = "\n".join(lines).strip()
        if not self._calls_again:
            try:
                return _verdict(await self._session.elicit_form(message, _FORM, self._request_id))
            except MCPError:
                return None
        # Named by its text, so that an answer counts only for the question that the user saw.
        name = hashlib.sha256(message.encode()).hexdigest()
        if isinstance(answer := self._answers.get(name), ElicitResult):
            return _verdict(answer)
        form = ElicitRequest(params=ElicitRequestFormParams(message=message, requested_schema=_FORM))
        raise InputRequired(InputRequiredResult(input_requests={name: form}))


def _verdict(answer: ElicitResult) -> bool | None:
    """None for a form that was accepted without being filled in, which no user did."""
    if answer.action != "accept":
        return False
    approved = (answer.content or {}).get("approve")
    return approved if isinstance(approved, bool) else None
