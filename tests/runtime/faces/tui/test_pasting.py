import pytest
from textual import events

from moot.faces.tui.prompt import PasteParser

TYPED = "a\x1b[200~\x1b[31mFAILED\x1b[0m\rnext\x1b\rlast\x1b[201~b"


@pytest.mark.parametrize("size", [1, 4, 100])
def test_a_coloured_log_is_one_paste_however_it_is_read(size):
    parser = PasteParser()
    seen = [event for at in range(0, len(TYPED), size) for event in parser.feed(TYPED[at : at + size])]
    texts = [event.text if isinstance(event, events.Paste) else f"key {event.key}" for event in seen]
    assert texts == ["key a", "FAILED\rnext\rlast", "key b"]
