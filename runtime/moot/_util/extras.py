"""Commands whose libraries are installed only on request."""

import shlex
import sys
from importlib.util import find_spec

from moot.errors import UsageError


def require_extra(extra: str, *modules: str) -> None:
    if all(map(find_spec, modules)):
        return
    from importlib.metadata import requires

    # With the libraries and the interpreter named, the remedy works in any folder and without a checkout.
    listed = (line.partition(";") for line in requires("moot") or ())
    libraries = [library.strip() for library, _, marker in listed if f"'{extra}'" in marker]
    remedy = shlex.join([sys.executable, "-m", "pip", "install", *libraries])
    raise UsageError(f"This needs Moot's extra `{extra}`. Add it with: {remedy}")
