"""Commands whose libraries are installed only on request."""

from importlib.util import find_spec

from moot.errors import UsageError


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UsageError(
            f"This command needs {', '.join(missing)}. In Moot's checkout, run: pip install '.[{extra}]'"
        )
