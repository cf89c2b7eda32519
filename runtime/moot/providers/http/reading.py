"""Turns one response's bytes into output and a reply."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from moot.providers.http.endpoint import Endpoint
from moot.providers.http.failures import RAISE_WINDOW, quoted
from moot.providers.http.formats.base import Wire
from moot.providers.http.framing import Framer, Json, NotJson
from moot_actors.calls.model import ModelError, ModelRequest, OnOutput, Reply, Usage

MAX_REPLY_CHARACTERS = 2_000_000
# Seconds that a server gets to end its response after the reply has ended.
_WAIT_FOR_USAGE = 5.0
_WAIT_TO_REUSE_CONNECTION = 0.25

# No window is this small, so such a count is a placeholder or the uncached tail of a prompt.
_SMALLEST_WINDOW = 128
_MAX_CHARACTERS_PER_TOKEN = 5
# Pieces that tokenizers seldom join: a few CJK characters, a word, some digits, a run of punctuation.
_PIECE = r"[\u3040-\ud7af]{1,3}|[^\w\s]?[^\W\d\u3040-\ud7af]{1,16}|\d{1,3}|[^\w\s]+"  # Slow to compile.
_MARGIN = 0.8
# A prompt of fewer tokens fits every window in real use, so it cannot have been cut.
_ALWAYS_FITS = 512


class ResponseReader:
    def __init__(self, wire: Wire, on_output: OnOutput) -> None:
        self.began = False
        self.under_way = False
        """Whether the server's last event was progress, and not an error."""
        self._wire = wire
        self._on_output = on_output
        self._framer = Framer()
        self._events = 0
        self._characters = 0

    @property
    def _closed(self) -> bool:
        return self._wire.closed or self._framer.done

    def feed(self, chunk: bytes) -> float | None:
        """A `Receiver`."""
        if not self._closed:
            self._take(self._framer.feed(chunk))
        if self._closed:
            return _WAIT_TO_REUSE_CONNECTION
        return _WAIT_FOR_USAGE if self._wire.ending else None

    def finish(self) -> Reply:
        wire, endpoint = self._wire, self._wire.endpoint
        if not self._closed:
            self._take(self._framer.finish())
        # Some servers end with `[DONE]` and never give a reason.
        ending = wire.ending or ("complete" if self._framer.done and self.began else None)
        if ending is None:
            if self._events and not self.began and not self._framer.streamed:
                raise _wrong_format(endpoint)
            raise ModelError(
                "unavailable", f"{endpoint.host} ended its response before the reply was complete"
            )
        with reading_from(endpoint):
            reply = wire.reply(ending)
        self._check_size(len(reply.text) + sum(len(call.arguments) for call in reply.tool_calls))
        # Calls that were cut short must never run, and half of a signed turn is rejected if it is replayed.
        if ending != "complete":
            reply = replace(reply, tool_calls=(), native=None)
        # No generation reads nothing and writes nothing, so zeros mean "not counted", not "free".
        counted = reply.usage and (reply.usage.input_tokens or reply.usage.output_tokens or reply.usage.usd)
        return replace(
            reply,
            text=endpoint.redact_answer(_well_formed(reply.text)),
            usage=reply.usage if counted else None,
        )

    def _take(self, events: Iterable[Json]) -> None:
        pieces = []
        try:
            with reading_from(self._wire.endpoint):
                for event in events:
                    self._events += 1
                    self.under_way = False
                    self._wire.raise_reported_error(event)
                    if (piece := self._wire.read(event)) is not None:
                        pieces.append(_well_formed(piece))
                    self.under_way = True
                    if self._wire.closed:
                        break
        finally:
            # Output that came before an error is still billable.
            if pieces:
                self.began = True
                text = "".join(pieces)
                self._characters += len(text)
                self._on_output(self._wire.endpoint.redact_answer(text))
        self._check_size(self._characters)

    @staticmethod
    def _check_size(characters: int) -> None:
        if characters > MAX_REPLY_CHARACTERS:
            raise ModelError(
                "invalid", f"the reply exceeded the limit of {MAX_REPLY_CHARACTERS:,} characters"
            )


def _well_formed(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 cannot. Join the halves that meet."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@contextmanager
def reading_from(endpoint: Endpoint) -> Iterator[None]:
    """Turn an exception from malformed response data into a `ModelError`."""
    try:
        yield
    except NotJson as error:
        if error.text.startswith(("{", "[")):
            raise ModelError("unavailable", f"{endpoint.host} sent JSON that was cut or damaged") from None
        raise _wrong_format(endpoint, f" ({quoted(endpoint, error.text)})") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise _wrong_format(endpoint) from None


def _wrong_format(endpoint: Endpoint, sample: str = "") -> ModelError:
    return ModelError(
        "invalid",
        f"{endpoint.host} did not answer in the {endpoint.kind} format{sample}; check its kind and baseURL",
    )


def check_prompt_was_read(request: ModelRequest, usage: Usage | None, *, local: bool) -> None:
    """Raise `ModelError` if the server cut the prompt to fit its window and answered anyway.

    Moot has no tokenizer, so the reported count must be below two separate low estimates.
    Tools are not counted, since some chat templates ignore them.
    """
    if usage is None or usage.input_tokens < _SMALLEST_WINDOW:
        return
    # A self-hosted server may not be declared local, so a count at a usual window size is suspect too.
    if not local and not _looks_like_window(usage.input_tokens):
        return
    # Servers disagree on whether the count includes cached tokens.
    read = usage.input_tokens + usage.cache_read_tokens
    texts = [request.system, *(message.text for message in request.messages)]
    if read * _MAX_CHARACTERS_PER_TOKEN >= sum(map(len, texts)):
        return
    sent = int(_MARGIN * sum(len(re.findall(_PIECE, text)) for text in texts))
    if sent > max(read, _ALWAYS_FITS):
        cause = f"the server read only {usage.input_tokens:,} tokens of a prompt of at least {sent:,}"
        raise ModelError("too_large", f"{cause}; {RAISE_WINDOW}")


def _looks_like_window(tokens: int) -> bool:
    """A power of two from 2,048, give or take the few tokens that a server keeps or adds."""
    return any(abs(tokens - 2**power) <= 8 for power in range(11, 21))
