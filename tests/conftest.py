"""Keeps every test away from the keys, config and state of whoever runs it."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.toolchains import skip_without

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")

NO_SKIPS = bool(os.environ.get("MOOT_TEST_NO_SKIPS"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A cleared environment with a new HOME, whose config turns discovery off."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin")
    monkeypatch.setenv("LANG", "C.UTF-8")
    config = home / ".config/moot/moot.json"
    config.parent.mkdir(parents=True)
    config.write_text('{"discover": false}')
    return home


@pytest.fixture(autouse=True)
def needed_toolchains(request, home):
    for marker in request.node.iter_markers("needs"):
        skip_without(*marker.args)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if NO_SKIPS and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped here: {report.longrepr}"
    return report
