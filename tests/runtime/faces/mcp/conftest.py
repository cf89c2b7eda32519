import pytest

from moot.scripted.server import ScriptedProvider
from support.mcp_clients import Panel
from support.product import write_config


@pytest.fixture
def panel():
    return Panel()


@pytest.fixture
def provider(panel):
    with ScriptedProvider(panel) as provider:
        yield provider


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def config(tmp_path, provider):
    return write_config(tmp_path / "config.json", provider, arena={"judge": False})
