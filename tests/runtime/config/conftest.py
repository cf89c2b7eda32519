import json

import pytest

from moot.config.loading import load_config


@pytest.fixture
def user_file(home):
    return home / ".config/moot/moot.json"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/.git").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def load(project, user_file):
    """Save the project's file and the user's, each from a dict, text or bytes, and load them."""

    def save(path, content):
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)

    def load(content=None, *, user="{}", name="moot.json", **environ):
        save(user_file, user)
        if content is not None:
            save(project / name, content)
        return load_config(project, environ=environ)

    return load
