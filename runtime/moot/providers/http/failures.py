"""Turns what a server said into a typed error with a remedy.

Status alone misleads: an empty account can be a 429, a bad key a 400, and anything can come inside a 200.
Many servers send no code, so the wording has to count too. All such knowledge is in this module.
"""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from moot.providers.http.endpoint import Endpoint
from moot.providers.limits import UNSTATED_RESET_SECONDS, seconds_until_reset
from moot_actors.calls.model import ModelError
from moot_actors.kernel.results import ErrorKind

MAX_ERROR_BYTES = 64_000
_MAX_QUOTE = 300

RAISE_WINDOW = (
    "raise the server's context window (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size; "
    "vLLM: --max-model-len; LM Studio: Context Length), or send less"
)


class Rejection(ModelError):
    """The server rejected the request, and might accept it without an optional feature."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__("bad_request", message)
        self.said = said


class KeyRejected(ModelError):
    """The key is wrong or has expired, so a new one may work."""


class LowCredit(ModelError):
    """The account cannot pay for the output limit that was asked for, but can pay for `affordable` tokens."""

    def __init__(self, message: str, affordable: int) -> None:
        super().__init__("no_credit", message)
        self.affordable = affordable


class _AnyOf:
    """Patterns for one kind of failure. They are compiled on first use, to keep start-up fast."""

    def __init__(self, *signs: str) -> None:
        self._pattern = "|".join(signs)

    def search(self, said: str) -> re.Match[str] | None:
        return re.search(self._pattern, said, re.IGNORECASE)


_NO_CREDIT = _AnyOf(
    "insufficient[_ ](quota|balance|credits|funds)",
    "credit[_ ]balance",
    "spend(ing)?[_ ]limit",
    "usage[_ ]limit",
    "billing_(error|hard_limit|not_active)",
    "(used all|out of|no) (available )?credits",
    "credits are depleted",
)
# Under a 429 only a code counts, or a figure of Gemini's that says that waiting cannot help.
_NO_CREDIT_CODE = _AnyOf(
    r'"(error_)?(code|type|reason)": "\w*(insufficient_(quota|balance|credits|funds)|credit_balance'
    r"|spend(ing)?_limit|usage_limit|billing_|exceeded_current_quota)",
    r'quotaId": "[^"]*PerDay',
    r"quota exceeded.{0,200}limit: 0\b",
)
_RESETTING_QUOTA = _AnyOf('"usage_limit_reached"', r'quotaId": "[^"]*PerDay')
_NO_QUOTA_AT_ALL = _AnyOf(r"quota exceeded.{0,200}limit: 0\b")
_AFFORDABLE = _AnyOf(r"can only afford (\d[\d,]{0,12})")
_BAD_KEY = _AnyOf("api_key_invalid", "(invalid|incorrect)[_ ](x-)?api[_ -]key", "authentication_error")
_EXPIRED = _AnyOf("(token|key|signature).{0,60}expired", "expired.?token")
_OVERFLOW = _AnyOf(
    "context[_ ](length|size|window|limit)",
    "(prompt|input) (is )?too (long|large)",
    "request[_ ]too[_ ]large",
    "maximum prompt length",
    "input (token count|length).{0,40}exceeds",
    "maximum model length",
    "input tokens exceed",
    r"tokens \+ .?max_new_tokens.? must be",
    "exceeded model token limit",
    "reduce the length of the (messages|prompt)",
    "(prompt|input|token count).{0,60}exceeds the limit of",
)
_UNKNOWN_MODEL = _AnyOf(
    "model_not_found",
    "(invalid|unknown|no such)[_ ]model",
    "not a valid model",
    "no endpoints found for",
    r"\bmodels?\b.{0,120}(not found|not exist|decommissioned)",
    '"model: ',
)
_OUTPUT_CAP = _AnyOf(r"max_(completion_|output_)?tokens.{0,60}(too large|less than|at most|maximum|range|>)")
_NO_TOOLS = _AnyOf("not support tools", "enable-auto-tool-choice", "support tool use")
_BAD_GENERATION = _AnyOf("tool_use_failed", "json_validate_failed", "error parsing tool call")
_NO_ROUTE = _AnyOf("no endpoints found that")
_NO_STRUCTURE = _AnyOf("response_format", "json_schema", "grammar")
_RATE_LIMIT = _AnyOf("rate[_ ]limit", "resource_exhausted", "too many requests")
_RATE_LIMIT_CODE = _AnyOf(r'"(code|type)": "rate_limit')
_NO_PLAIN_PART = _AnyOf(
    r"(\bstream(ing)?|system (role|message|prompt)s?)\W{1,3}(is |are )?(not supported|unsupported)",
    r"not support (stream|(the )?system)",
    r"verified to stream",
    r"roles must alternate",
)
_CALLERS_FAULT = _AnyOf("invalid_(request|argument|prompt)", "unexpected endpoint")
_FILTERED = _AnyOf("content_(filter|policy)", "flagged")
_SAFETY_STOP = _AnyOf(r'"code": "(misalignment_policy_violation|bio_policy|cyber_policy)"')
_WRONG_REGION = _AnyOf('"code": "data_residency_mismatch"')
_OVER_ALLOWANCE = _AnyOf(r"request too large.{0,200}tokens per min")
_NO_MEMORY = _AnyOf("requires more system memory")


_RATE_LIMITED: tuple[ErrorKind, str, str] = (
    "rate_limit",
    "is rate limiting this account",
    "wait, or lower the provider's maxConcurrent",
)


@dataclass(frozen=True)
class _Complaint:
    status: int | None
    """None for an error that came inside a successful response and gave no code."""
    message: str
    whole: str
    """Codes and details included."""
    retry_after: float | None


def failure_from_response(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: bytes
) -> ModelError:
    whole = message = body.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        parsed = json.loads(whole, object_hook=_without_echoes)
        whole, message = json.dumps(parsed), _message(parsed)
    wait = _wait_in_headers(headers)
    complaint = _Complaint(status, message, whole, _wait_in_body(whole) if wait is None else wait)
    return _failure(endpoint, complaint, headers.get("x-should-retry"))


def failure_in_event(endpoint: Endpoint, event: Mapping[str, Any]) -> ModelError | None:
    """The error that an event of a successful response reports, if any."""
    error = event.get("error")
    if not error and "error" in (event.get("type"), event.get("object")):
        error = event
    if not error:
        return None
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else None
    whole = json.dumps(_without_echoes(error) if isinstance(error, dict) else error)[:MAX_ERROR_BYTES]
    return _failure(endpoint, _Complaint(status, _message(error), whole, _wait_in_body(whole)), None)


def quoted(endpoint: Endpoint, text: str) -> str:
    """One short printable line without credentials. They go first, so that no cut can leave half of one."""
    line = " ".join(endpoint.redact(text[:MAX_ERROR_BYTES]).split())
    short = line if len(line) <= _MAX_QUOTE else line[:_MAX_QUOTE] + "…"
    return "".join(filter(str.isprintable, short))


def _failure(endpoint: Endpoint, complaint: _Complaint, should_retry: str | None) -> ModelError:
    kind, cause, remedy = _diagnose(endpoint, complaint)
    if should_retry == "false" and kind in ("unavailable", "rate_limit"):
        kind = "failed"
    status = f"HTTP {complaint.status}" if complaint.status else ""
    detail = ": ".join(filter(None, (status, quoted(endpoint, complaint.message))))
    message = f"{endpoint.host} {cause} ({detail}); {remedy}"
    if kind is None:
        return Rejection(message, complaint.whole)
    if kind == "auth" and _rejects_key(complaint):
        return KeyRejected(kind, message)
    if kind == "no_credit" and (offer := _AFFORDABLE.search(complaint.whole)):
        return LowCredit(message, int(offer[1].replace(",", "")))
    if kind == "no_credit":
        return ModelError(kind, message, retry_after=_wait_for_quota(complaint))
    return ModelError(kind, message, retry_after=complaint.retry_after)


def _wait_for_quota(complaint: _Complaint) -> float | None:
    """Return when a subscription's or a day's quota is worth trying again. An empty account never is."""
    if not _RESETTING_QUOTA.search(complaint.whole) or _NO_QUOTA_AT_ALL.search(complaint.whole):
        return None
    # Gemini's `retryDelay` is a few seconds even when the day's quota is spent.
    if complaint.retry_after is None or "PerDay" in complaint.whole:
        return UNSTATED_RESET_SECONDS
    return complaint.retry_after


def _diagnose(endpoint: Endpoint, complaint: _Complaint) -> tuple[ErrorKind | None, str, str]:
    """The kind, cause and remedy, by the first rule that matches. A kind of None is a `Rejection`."""
    status, said = complaint.status, complaint.whole
    # OpenRouter's 402 with a wait means too much spending in flight.
    too_much_in_flight = status == 402 and complaint.retry_after is not None
    server_fault = status is not None and (status >= 500 or status in (408, 409))

    if status is not None and status < 400:
        return "bad_request", "redirected the request", "set baseURL to the final address"
    if _SAFETY_STOP.search(said):
        return "refused", "stopped the request for safety reasons", "review the task before you send it again"
    if _WRONG_REGION.search(said):
        return "bad_request", "is not in this account's region", "set baseURL to that region's address"
    if _NO_MEMORY.search(said):
        return "failed", "cannot load the model", "lower the model's limit.context, or choose a smaller model"
    if _OVER_ALLOWANCE.search(said) and (status != 429 or _asks_too_much(said)):
        remedy = "lower the model's limit.output, which counts towards that, or send less"
        return "too_large", "allows fewer tokens a minute than this one request", remedy
    is_limited = (
        too_much_in_flight or status == 429 or (status is None and bool(_RATE_LIMIT_CODE.search(said)))
    )
    if is_limited and not _NO_CREDIT_CODE.search(said):
        return _RATE_LIMITED
    if _AFFORDABLE.search(said):
        return "no_credit", "has too little credit left for a reply of this length", "add credit"
    if status == 402 or _NO_CREDIT_CODE.search(said) or _NO_CREDIT.search(said):
        return "no_credit", "has no credit or quota left for this account", "add credit or raise its limit"
    if status in (None, 400, 403) and _FILTERED.search(said):
        return "refused", "filtered the prompt", "reword it or choose another model"
    if status == 407:
        return "auth", "is behind a proxy that requires a login", "put it in HTTP_PROXY"
    if _rejects_key(complaint):
        if not endpoint.key:
            return "auth", "needs an API key", "set the provider's apiKey"
        setting = "apiKeyCommand" if endpoint.key_command else "apiKey"
        return "auth", "rejected the API key", f"check the provider's {setting}"
    if status == 413 or _OVERFLOW.search(said):
        return "too_large", "found the prompt too large for the context window", _overflow_remedy(endpoint)
    if status is None and _RATE_LIMIT.search(said):
        return _RATE_LIMITED
    if _BAD_GENERATION.search(said):
        return "invalid", "could not parse what the model wrote", "try again or choose another model"
    if _NO_TOOLS.search(said):
        return "bad_request", "offers no tool calls for this model", "enable them or choose another model"
    if (
        _NO_ROUTE.search(said)
        or _NO_PLAIN_PART.search(said)
        or (status in (500, 501) and _NO_STRUCTURE.search(said))
    ):
        return None, "cannot serve the request's options", "choose another model"
    if not server_fault and _UNKNOWN_MODEL.search(said):
        pull = ", or fetch it with `ollama pull`" if endpoint.kind == "ollama" else ""
        return "unknown_model", "does not know the model", f"check its id with `moot doctor`{pull}"
    if status == 403:
        return "auth", "denied access", "check that the provider's apiKey may use this model"
    if server_fault or (status is None and not _CALLERS_FAULT.search(said)):
        return "unavailable", "is unavailable", "try again later"
    if _OUTPUT_CAP.search(said):
        return "bad_request", "allows less output than was asked for", "set the model's limit.output"
    if status in (404, 405) or "unexpected endpoint" in said.lower():
        return "bad_request", "has no such path or model", "check the model id, kind and baseURL (often /v1)"
    return None, "rejected the request", "check the provider's kind and the model's settings"


def _rejects_key(complaint: _Complaint) -> bool:
    has_expired = complaint.status == 403 and _EXPIRED.search(complaint.whole)  # As AWS reports it.
    return bool(complaint.status == 401 or has_expired or _BAD_KEY.search(complaint.whole))


def _asks_too_much(said: str) -> bool:
    """Tell whether the figures show that this one request is over a whole minute's allowance."""
    found = re.search(r"Limit (\d{1,12}), Requested (\d{1,12})", said)
    return bool(found and int(found[2]) > int(found[1]))


def _overflow_remedy(endpoint: Endpoint) -> str:
    if endpoint.kind == "ollama":
        # Moot sizes its window, so the server's own setting would change nothing.
        return "send less, or raise the model's limit.context if it was trained for more"
    return RAISE_WINDOW if endpoint.local else "send less, or choose a model with a larger window"


def _without_echoes(error: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the prompt or reply that a server quotes, as its words say nothing about the fault."""
    return {name: value for name, value in error.items() if name not in ("input", "failed_generation")}


def _message(error: Any) -> str:
    """Return the error's message, which every vendor nests differently."""
    if isinstance(error, list) and error:
        return _message(error[0])
    if isinstance(error, dict):
        # OpenRouter's own message says only that its provider failed.
        if isinstance(metadata := error.get("metadata"), dict) and isinstance(metadata.get("raw"), str):
            return f"{error.get('message')}: {metadata['raw']}"
        for name in ("error", "message", "detail"):
            if error.get(name):
                return _message(error[name])
    return error if isinstance(error, str) else json.dumps(error)


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _wait_in_body(whole: str) -> float | None:
    """Gemini's `retryDelay`, or the "try again in 2m59.5s" of OpenAI and Groq."""
    found = re.search(r'(?:"retryDelay": "|try again in )(?:(\d{1,4})m)?(\d{1,6}(?:\.\d+)?)(ms|s)\b', whole)
    if not found:
        return seconds_until_reset(whole)
    minutes, amount, unit = found.groups("0")
    return 60 * int(minutes) + float(amount) / (1000 if unit == "ms" else 1)
