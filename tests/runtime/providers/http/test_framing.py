import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.providers.http.framing import Framer

LAYOUTS = {
    "events": lambda texts: "".join(f"event: x\nid: 1\n: hello\ndata: {text}\n\n" for text in texts),
    "events with CRLF": lambda texts: "".join(f"data:{text}\r\n\r\n" for text in texts),
    "events without blank lines": lambda texts: "\n".join(f"data: {text}" for text in texts),
    "events over two lines": lambda texts: "".join(f"data: {{\ndata: {text[1:]}\n\n" for text in texts),
    "lines": "\n\n".join,
    "an array": lambda texts: "\n[" + "\n,\n".join(texts) + "]",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.lists(st.text("a\u2028\x85\r\n:🦉"), max_size=4), st.integers(1, 40))
def test_every_layout_gives_the_same_objects_at_any_split(layout, texts, size):
    objects = [{"text": text} for text in texts]
    body = LAYOUTS[layout]([json.dumps(value, ensure_ascii=False) for value in objects]).encode()
    framer = Framer()

    fed = [value for start in range(0, len(body), size) for value in framer.feed(body[start : start + size])]

    assert [*fed, *framer.finish()] == objects
