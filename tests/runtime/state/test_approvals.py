from pathlib import Path

import pytest

from moot.errors import StateError
from moot.state.folder import open_state
from moot_actors.kernel.results import RunPlan
from support.state import outputs, processes

PROJECT = Path("/pro\udcffject")
PLAN = RunPlan(members=["a/x"], families=["a"], hosts=["b", "a"], commands=["make test"], isolation="strict")


@pytest.mark.parametrize(
    ("project", "tool", "changes", "approved"),
    [
        (PROJECT, "arena", {}, True),
        (PROJECT, "arena", {"members": ["a/y"], "estimated_usd": 9, "hosts": ["a", "b"]}, True),
        (PROJECT, "arena", {"hosts": ["a"], "commands": []}, True),
        (PROJECT, "arena", {"hosts": ["a", "c"]}, False),
        (PROJECT, "arena", {"commands": ["make test", "make deploy"]}, False),
        (PROJECT, "arena", {"isolation": "none"}, False),
        (PROJECT, "council", {}, False),
        (PROJECT / "inner", "arena", {}, False),
    ],
)
async def test_an_approval_covers_only_what_was_approved(tmp_path, project, tool, changes, approved):
    async with open_state(tmp_path) as state:
        await state.approvals.approve(PROJECT, "arena", PLAN)

    async with open_state(tmp_path) as state:
        assert state.approvals.is_approved(project, tool, PLAN.model_copy(update=changes)) is approved


async def test_two_approvals_do_not_add_up_to_a_third(tmp_path):
    async with open_state(tmp_path) as state:
        await state.approvals.approve(PROJECT, "arena", PLAN)
        await state.approvals.approve(
            PROJECT, "arena", PLAN.model_copy(update={"commands": [], "isolation": "none"})
        )

        assert state.approvals.is_approved(PROJECT, "arena", PLAN)
        assert not state.approvals.is_approved(
            PROJECT, "arena", PLAN.model_copy(update={"isolation": "none"})
        )


async def test_trust_is_by_project_and_digest_and_no_process_loses_anothers(tmp_path):
    body = """
        for number in range(5):
            await state.approvals.trust(Path("/project"), f"{sys.argv[1]}-{number}")
    """
    async with open_state(tmp_path) as state:
        await state.approvals.trust(Path("/other"), "0-0")
        assert not state.approvals.is_trusted(Path("/project"), "0-0")
        with processes(tmp_path, body, count=2) as children:
            outputs(children)

        assert all(
            state.approvals.is_trusted(Path("/project"), f"{p}-{n}") for p in range(2) for n in range(5)
        )
        assert not state.approvals.is_trusted(Path("/other"), "1-0")


@pytest.mark.parametrize("damage", [b"", b"{", b"\xff", b"[]", b'{"version": 1, "trusted": 3}'])
async def test_a_damaged_file_grants_nothing_and_is_replaced(tmp_path, damage):
    (tmp_path / "approvals.json").write_bytes(damage)
    async with open_state(tmp_path) as state:
        assert not state.approvals.is_trusted(PROJECT, "digest")
        await state.approvals.trust(PROJECT, "digest")
        assert state.approvals.is_trusted(PROJECT, "digest")


async def test_a_newer_file_is_neither_believed_nor_overwritten(tmp_path):
    newer = '{"version": 2, "trusted": {"/project": ["digest"]}}'
    (tmp_path / "approvals.json").write_text(newer)
    async with open_state(tmp_path) as state:
        assert not state.approvals.is_trusted(Path("/project"), "digest")
        with pytest.raises(StateError, match="newer Moot"):
            await state.approvals.trust(PROJECT, "digest")

    assert (tmp_path / "approvals.json").read_text() == newer


async def test_a_damaged_file_is_backed_up_before_it_is_replaced(tmp_path, caplog):
    edited = '{"version": 1, "trusted": {"/other": ["digest"],}}'
    (tmp_path / "approvals.json").write_text(edited)
    async with open_state(tmp_path) as state:
        await state.approvals.trust(PROJECT, "digest")
        await state.approvals.trust(PROJECT, "another")

    [backup] = tmp_path.glob("approvals.json.*")
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (edited, 0o600)
    assert str(backup) in caplog.text
