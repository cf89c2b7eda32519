import pytest

from moot.scripted.server import ScriptedProvider
from support.product import write_config

ISSUE = {"severity": "high", "category": "correctness", "summary": "The lock is never released."}
PLAN = {"approach": "Use a context manager.", "steps": ["Wrap it"], "risks": [], "riskScore": 2}


def agreeable(request):
    if request.schema_name == "review":
        return {"overall": "Not yet.", "issues": [ISSUE]}
    return PLAN if request.schema_name == "proposal" else "Hello from one model."


@pytest.fixture
def server():
    with ScriptedProvider(agreeable) as server:
        yield server


@pytest.fixture
def configure(tmp_path, server):
    """Writes the config, with two members unless told otherwise, and returns its path."""

    def configure(models=("a", "b"), **settings):
        # In one step, since the screen keeps reading the file.
        return write_config(tmp_path / "next.json", server, models, **settings).replace(
            tmp_path / "config.json"
        )

    return configure
