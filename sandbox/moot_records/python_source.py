"""Parses Python source, from any thread."""

import ast
import threading
import warnings

# Before 3.11.8 and 3.12.2, two parses at once can raise SystemError. Nor is `catch_warnings` thread-safe.
_ONE_AT_A_TIME = threading.RLock()


def parse_python(source: str | bytes) -> ast.Module:
    """Warnings, such as those about invalid escapes, are left to the source's own project."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
