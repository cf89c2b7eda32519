import errno
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.config.editing import enable_arena
from moot.config.loading import load_config
from moot.errors import ConfigError

EDITS = [
    ('{"modes": {"arena": {"enabled": /* no */ false}}}', '{"modes": {"arena": {"enabled": /* no */ true}}}'),
    ("{modes: {'arena': {enabled: true,},},}", "{modes: {'arena': {enabled: true,},},}"),
    ("{}", '{ "modes": { "arena": { "enabled": true } } }'),
    (
        '{ // "modes": {\n  "model": "a/{//}",\n}\n',
        '{ // "modes": {\n  "modes": { "arena": { "enabled": true } },\n  "model": "a/{//}",\n}\n',
    ),
    (
        '{\n\t"modes": {\n\t\t"council": {"enabled": false} // é\n\t}\n}',
        '{\n\t"modes": {\n\t\t"arena": { "enabled": true },\n\t\t"council": {"enabled": false} // é\n\t}\n}',
    ),
]


@pytest.mark.parametrize(("before", "after"), EDITS)
@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [
        ("", "utf-8", "\n"),
        ("\ufeff", "utf-8", "\r\n"),
        ("\ufeff", "utf-16-le", "\r\n"),
        ("\ufeff", "utf-16-be", "\n"),
    ],
)
def test_only_that_key_changes(load, before, after, mark, encoding, newline):
    path = enable_arena(load((mark + before).replace("\n", newline).encode(encoding)))
    assert path.read_bytes() == (mark + after).replace("\n", newline).encode(encoding)


def test_any_other_content_survives(load):
    keys = st.sampled_from(["modes", "arena", "enabled", '"', "//", "/*", "}"])
    values = st.recursive(
        keys | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=6
    )

    @given(values, st.sampled_from([None, 2]))
    def check(other, indent):
        path = enable_arena(
            load(json.dumps({"other": other, "modes": {}}, indent=indent), name="ax-code.json")
        )
        assert json.loads(path.read_text()) == {"other": other, "modes": {"arena": {"enabled": True}}}

    check()


def test_without_a_file_one_is_made_at_the_repositorys_root(project):
    (project / "src").mkdir()
    assert enable_arena(load_config(project / "src")) == project / "moot.json"
    loaded = load_config(project)
    assert (loaded.config.modes.arena.enabled, loaded.trust) == (True, None)


def test_a_linked_file_stays_linked_and_keeps_its_mode(project, tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.write_text("{}")
    real.chmod(0o640)
    link.symlink_to(real)
    enable_arena(load_config(project, link))
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert load_config(project, real).config.modes.arena.enabled


def test_a_dangling_link_in_a_project_does_not_choose_where_to_write(project, tmp_path):
    (project / "moot.json").symlink_to(tmp_path / "elsewhere")
    enable_arena(load_config(project))
    assert not (tmp_path / "elsewhere").exists()


def test_an_edit_made_since_loading_is_kept(load, project):
    loaded = load("{}")
    (project / "moot.json").write_text('{"model": "a/b"}')
    enable_arena(loaded)
    assert load_config(project).config.model == "a/b"


def test_a_failed_write_leaves_the_file_as_it_was(load, project, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    loaded = load("{} // mine")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ConfigError, match="cannot be written: No space"):
        enable_arena(loaded)
    assert {path.name for path in project.iterdir()} == {".git", "moot.json"}
    assert (project / "moot.json").read_text() == "{} // mine"
