"""Error bodies in the shapes that vendors send, each to its kind."""

import json
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.failures import failure_from_response, failure_in_event

ENDPOINT = Endpoint(base_url="https://models.example/v1", key="dummy-key")


def failure(status, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return failure_from_response(ENDPOINT, status, headers, json.dumps(body).encode())


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


def gemini_quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "36s"}]
    return [error("Over quota; check your plan and billing details.", code=429, details=details)]


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, error(type="insufficient_quota"), "no_credit"),
        (429, error(code="project_spend_limit_exceeded"), "no_credit"),
        (429, error(code="organization_usage_limit_exceeded"), "no_credit"),
        (429, error(details={"error_code": "enforced_spend_limit_reached"}), "no_credit"),
        (400, error("Your credit balance is too low."), "no_credit"),
        (429, gemini_quota("RequestsPerDayPerProject"), "no_credit"),
        (429, error("Quota exceeded, limit: 0"), "no_credit"),
        (403, {"error": "Your team has used all available credits."}, "no_credit"),
        (429, gemini_quota("RequestsPerMinutePerProject"), "rate_limit"),
        (429, error("Rate limit reached on tokens per min: Limit 30000"), "rate_limit"),
        (429, error("Request too large for m on tokens per min (TPM): Limit 30, Requested 31."), "too_large"),
        (429, error("You have hit your usage limit; try again shortly."), "rate_limit"),
        (429, error("Too many requests at this context length.", type="rate_limit_error"), "rate_limit"),
        (429, error("Insufficient quota just now, or an invalid API key"), "rate_limit"),
        (413, error(), "too_large"),
        (400, error("Input tokens exceed the configured limit of 272000 tokens."), "too_large"),
        (422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 4096."}, "too_large"),
        (400, error("Your request exceeded model token limit: 262144"), "too_large"),
        (400, error("Please reduce the length of the messages or completion."), "too_large"),
        (400, error("prompt token count of 140000 exceeds the limit of 128000"), "too_large"),
        (400, error("The number of tools exceeds the limit of 128"), "bad_request"),
        (400, error(code="context_length_exceeded"), "too_large"),
        (400, error("prompt is too long: 210000 tokens > 200000 maximum"), "too_large"),
        (400, error(type="exceed_context_size_error", code=400), "too_large"),
        (400, error("The input token count (2000000) exceeds the maximum"), "too_large"),
        (400, error(details=[{"reason": "API_KEY_INVALID"}]), "auth"),
        (400, {"error": "Incorrect API key provided"}, "auth"),
        (403, error(), "auth"),
        (404, error(code="model_not_found"), "unknown_model"),
        (404, error("model: claude-x", type="not_found_error"), "unknown_model"),
        (404, error("models/x is not found for API version v1beta"), "unknown_model"),
        (404, error("No endpoints found for vendor/x."), "unknown_model"),
        (400, error("Model Not Exist"), "unknown_model"),
        (400, error("x/y is not a valid model ID"), "unknown_model"),
        (400, {"object": "error", "message": "Invalid model: x"}, "unknown_model"),
        (400, error(code="tool_use_failed"), "invalid"),
        (400, error(code="tool_use_failed", failed_generation="raise the usage limit"), "invalid"),
        (400, error(code="content_filter"), "refused"),
        (403, error("Your input was flagged."), "refused"),
        (422, {"object": "error", "message": {"detail": [{"type": "extra_forbidden"}]}}, "bad_request"),
        (408, error(), "unavailable"),
        (503, error("Loading model"), "unavailable"),
        (503, error("The model was not found on any healthy node"), "unavailable"),
        (529, error(type="overloaded_error"), "unavailable"),
    ],
)
def test_the_body_decides_where_the_status_misleads(status, body, kind):
    assert failure(status, body).kind == kind


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        ({"type": "error", "error": {"type": "overloaded_error"}}, "unavailable"),
        ({"type": "error", "error": {"type": "rate_limit_error"}}, "rate_limit"),
        ({"type": "error", "code": "context_length_exceeded", "message": "No."}, "too_large"),
        (error(code=402), "no_credit"),
        (error(type="invalid_request_error"), "bad_request"),
        ({"error": "Unexpected endpoint or method."}, "bad_request"),
    ],
)
def test_an_error_inside_a_success_is_classified_alike(event, kind):
    assert failure_in_event(ENDPOINT, event).kind == kind


def test_a_null_error_is_no_error():
    assert failure_in_event(ENDPOINT, {"error": None, "choices": []}) is None


def test_a_402_with_a_wait_is_a_rate_limit_rather_than_an_empty_account():
    assert failure(402, error("Insufficient credits"), retry_after="2").kind == "rate_limit"


def test_a_server_may_forbid_a_retry():
    assert not failure(500, error(), x_should_retry="false").transient


def test_an_output_cap_over_the_models_limit_names_the_setting():
    assert "limit.output" in str(failure(400, error("max_tokens: 8192 > 4096, the most allowed")))


@pytest.mark.parametrize(
    ("body", "headers", "seconds"),
    [
        (error(), {"retry_after_ms": "250", "retry_after": "9"}, 0.25),
        (error(), {"retry_after": "1.5"}, 1.5),
        (error(), {"retry_after": "-3"}, 0),
        (error(), {"retry_after": "soon"}, None),
        (error(), {"retry_after": "nan"}, None),
        (gemini_quota("PerMinute"), {}, 36),
        (error("Please try again in 2m59.5s."), {}, 179.5),
        (error("Please try again in 20ms."), {}, 0.02),
    ],
)
def test_wait_hints(body, headers, seconds):
    assert failure(429, body, **headers).retry_after == seconds


def test_a_wait_may_be_a_date():
    assert (
        3000
        < failure(503, error(), retry_after=formatdate(time.time() + 3600, usegmt=True)).retry_after
        <= 3600
    )


@given(st.integers(300, 599), st.binary() | st.text().map(lambda text: json.dumps(error(text * 50)).encode()))
def test_any_body_gives_one_short_printable_line(status, body):
    message = str(failure_from_response(ENDPOINT, status, {}, body))

    assert message.isprintable()
    assert len(message) < 600


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("misalignment_policy_violation", "refused"),
        ("bio_policy", "refused"),
        ("data_residency_mismatch", "bad_request"),
    ],
)
def test_a_policy_stop_is_final_by_its_code(code, kind):
    assert failure(403, error(code=code)).kind == failure_in_event(ENDPOINT, error(code=code)).kind == kind


GROQ = "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 8300, please reduce"
UPSTREAM = {"raw": '{"message": "Too many tools"}', "provider_name": "Host"}


@pytest.mark.parametrize(
    ("status", "body", "named"),
    [
        (413, error(GROQ, type="tokens", code="rate_limit_exceeded"), "limit.output"),
        (500, {"error": "model requires more system memory (9 GiB) than is available"}, "limit.context"),
        (400, error("Provider returned error", code=400, metadata=UPSTREAM), "Too many tools"),
    ],
)
def test_a_final_error_names_its_real_cause_or_remedy(status, body, named):
    assert named in str(failure(status, body))
    assert not failure(status, body).transient
