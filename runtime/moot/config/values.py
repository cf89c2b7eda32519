"""The kinds of value that config keys take. No message here may quote a value: it could be a secret."""

import re
from decimal import Decimal
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints

_WEEK_MS = 7 * 24 * 60 * 60 * 1000


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _matching(pattern: str, cause: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(cause)
        return text

    return AfterValidator(check)


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        reachable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return reachable and text.isprintable() and " " not in text


def _check_url(text: str) -> str:
    if not is_http_url(text.strip()):
        raise ValueError("should be a URL that starts with http:// or https://")
    return text.strip()


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _check_header_value(secret: SecretStr) -> SecretStr:
    # A pasted key often ends in a line break.
    text = secret.get_secret_value().strip()
    if not fits_a_header(text):
        raise ValueError("should be one line of ASCII text")
    return SecretStr(text)


_NUMBER = BeforeValidator(_refuse_boolean)

Count = Annotated[int, Field(ge=1), _NUMBER]
Tokens = Annotated[int, Field(ge=0), _NUMBER]
Cap = Annotated[int, Field(ge=1, le=16), _NUMBER]
Rounds = Annotated[int, Field(ge=0, le=3), _NUMBER]
Days = Annotated[int, Field(ge=1, le=36_500), _NUMBER]
Milliseconds = Annotated[int, Field(ge=1, le=_WEEK_MS), _NUMBER]
Delay = Annotated[int, Field(ge=0, le=_WEEK_MS), _NUMBER]
Factor = Annotated[float, Field(gt=0, le=100), _NUMBER]
Usd = Annotated[Decimal, Field(ge=0, le=1_000_000_000), _NUMBER]

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Argument = Annotated[str, _matching(r"[^\0]*", "should not contain a null character")]
ShellCommand = Annotated[str, _matching(r"\s*[^\s\0][^\0]*", "should be a shell command")]
Url = Annotated[str, AfterValidator(_check_url)]
Address = Annotated[str, _matching(r"[\w.:\[\]-]+:\d{1,5}", "should be host:port")]
HeaderName = Annotated[str, _matching(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", "is not a valid header name")]
HeaderValue = Annotated[SecretStr, AfterValidator(_check_header_value)]
VariableName = Annotated[
    str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "should be a variable's name, without its value")
]

PROVIDER_ID = r"[\w.@+:-]+"
MODEL_ID = r"[^\s\x00-\x1f\x7f-\x9f]+(?: [^\s\x00-\x1f\x7f-\x9f]+)*"
MEMBER_ID = rf"{PROVIDER_ID}(?:/{MODEL_ID})?"

ProviderId = Annotated[str, _matching(PROVIDER_ID, "a provider's id cannot contain a slash or a space")]
ModelId = Annotated[str, _matching(MODEL_ID, "a model's id must be one line, with no space around it")]
MemberId = Annotated[str, _matching(MEMBER_ID, "should be provider/model, or a provider's id")]
