"""Shell lines that write Moot's own files inside a check, and load one of them into every Node process."""

import base64
from importlib import resources


def writing(path: str, content: bytes) -> str:
    """`path` may name shell variables."""
    # Encoded, since commands are rewritten before they run, and the content may look like one.
    return f'echo {base64.b64encode(content).decode()} | base64 -d > "{path}"'


def writing_hook(path: str, name: str) -> str:
    return writing(path, resources.files(__package__).joinpath(name).read_bytes())


def preloading(path: str) -> str:
    return rf'export NODE_OPTIONS="$NODE_OPTIONS --require \"{path}\""'
