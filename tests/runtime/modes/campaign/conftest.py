import pytest

from moot.scripted import ScriptedProvider
from support.campaigns import Crew, Scene


@pytest.fixture
def scene(tmp_path):
    with ScriptedProvider(Crew()) as server:
        yield Scene(tmp_path, server)
