import json
import traceback
from decimal import Decimal

import pytest

from moot.config.files import MAX_BYTES
from moot.config.loading import load_config
from moot.config.schema import Config
from moot.errors import ConfigError

SECRET = "sk-dummy-secret"
COMMENTED = """// Café settings
{
  "modes": { /* two is enough */ "council": { "maxMembers": 2, }, },
}
"""


def council(**keys):
    return {"modes": {"council": keys}}


def gateway(**options):
    return {"provider": {"gw": {"options": {"baseURL": "https://gw.test/v1", **options}}}}


def test_without_any_file_the_defaults_apply(project, user_file):
    user_file.unlink()
    loaded = load_config(project)
    assert (loaded.config, loaded.files, loaded.trust) == (loaded.without_untrusted, (), None)
    assert loaded.config.model_dump() == Config().model_dump()


def test_the_project_overlays_the_user_key_by_key(load, project, user_file):
    loaded = load(
        {"modes": {"council": {"maxMembers": 2}, "arena": {"setup": ["b"]}}},
        user={"modes": {"council": {"maxMembers": 5, "chairman": True}, "arena": {"setup": ["a"]}}},
    )
    modes = loaded.config.modes
    assert (modes.council.max_members, modes.council.chairman, modes.arena.setup) == (2, True, ("b",))
    assert loaded.files == (user_file, project / "moot.json")


def test_the_project_file_is_found_from_a_subfolder_but_not_above_the_repository(project):
    subfolder = project / "src/deep"
    subfolder.mkdir(parents=True)
    (project.parent / "moot.json").write_text(json.dumps(council(maxMembers=1)))
    assert load_config(subfolder).config.modes.council.max_members == 3
    (project / "moot.json").write_text(COMMENTED)
    assert load_config(subfolder).config.modes.council.max_members == 2


def test_the_users_file_is_not_taken_for_a_projects(user_file):
    user_file.write_text(json.dumps(gateway()))
    loaded = load_config(user_file.parent)
    assert (loaded.files, loaded.trust) == ((user_file,), None)


def test_a_named_file_replaces_both_and_is_trusted(load, project, tmp_path):
    load(council(maxMembers=2), user=council(chairman=True))
    named, other = tmp_path / "named.json", tmp_path / "other.json"
    named.write_text(json.dumps(gateway()))
    other.write_text("{}")
    for loaded in (
        load_config(project, named, {"MOOT_CONFIG": str(other)}),
        load_config(project, None, {"MOOT_CONFIG": str(named)}),
    ):
        assert (loaded.files, loaded.trust, list(loaded.config.provider)) == ((named,), None, ["gw"])
        assert loaded.config.modes == Config().modes


@pytest.mark.parametrize(("name", "cause"), [("absent.json", "No such file"), (".", "Is a directory")])
def test_a_named_file_that_cannot_be_read_is_an_error(project, name, cause):
    with pytest.raises(ConfigError, match=f"cannot be read: {cause}"):
        load_config(project, project / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, encoding, newline):
    assert load(COMMENTED.replace("\n", newline).encode(encoding)).config.modes.council.max_members == 2


def test_escaped_characters_read_like_written_ones(load):
    assert load(json.dumps({"model": "a/é😀"})).config.model == "a/é😀"


def test_an_edit_applies_at_once_and_an_unchanged_file_is_not_parsed_again(load):
    first = load(council(maxMembers=2))
    assert load(council(maxMembers=2)) is first
    assert load(council(maxMembers=1)).config.modes.council.max_members == 1


def test_money_is_exact(load):
    budget = load(
        '{"modes": {"budget": {"maxSpendUsd": 0.3, "estimatedUsdPerMember": 0.1}}}'
    ).config.modes.budget
    assert budget.estimated_usd_per_member * 3 == budget.max_spend_usd == Decimal("0.3")


def test_variables_are_read_on_each_load_and_only_once(load):
    def key(**environ):
        options = load(gateway(apiKey="${KEY}-$${KEY}"), **environ).config.provider["gw"].options
        return options.api_key.get_secret_value()

    assert key(KEY="one") == "one-${KEY}"
    assert key(KEY="${OTHER}", OTHER="no") == "${OTHER}-${KEY}"


def test_a_variable_can_hold_a_number(load):
    assert load(council(maxMembers="${N}"), N="4").config.modes.council.max_members == 4


@pytest.mark.parametrize("environ", [{}, {"KEY": ""}])
def test_an_unset_variable_disconnects_only_its_provider(load, environ):
    config = load(gateway(apiKey="${KEY}"), user={"provider": {"other": {"kind": "codex"}}}, **environ).config
    assert list(config.provider) == ["other"]
    assert config.unconnected["gw"].endswith("provider.gw.options.apiKey: reads ${KEY}, which is not set")


def test_paths_are_relative_to_the_file_that_sets_them(load, project, user_file, home):
    config = load(
        {
            "provider": {
                "mine": {"mounts": ["data", "~/cache"]},
                "plain": {"kind": "command", "command": ["x"]},
            }
        },
        user={"provider": {"mine": {"kind": "command", "command": ["./agent", "./argument"]}}},
    ).config
    assert config.provider["mine"].command == (str(user_file.parent / "agent"), "./argument")
    assert config.provider["mine"].mounts == (project / "data", home / "cache")
    assert config.provider["plain"].command == ("x",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (council(maxMember=2), 'modes.council.maxMember: unknown key; did you mean "maxMembers"?'),
        (council(max_members=2), 'did you mean "maxMembers"?'),
        (council(zzz=2), "the keys here are enabled, maxMembers"),
        (
            {"provider": {"gw": {"apiKey": SECRET}}},
            'provider.gw.apiKey: unknown key; did you mean "options.apiKey"',
        ),
        (gateway(baseUrl=SECRET), 'did you mean "baseURL"?'),
        ({"isolation": {"netwrok": True}}, 'did you mean "network"?'),
        (council(maxMembers=17), "modes.council.maxMembers: should be less than or equal to 16"),
        (council(maxMembers=True), "modes.council.maxMembers: should be a number"),
        (council(maxMembers=2.5), "modes.council.maxMembers: should be a whole number"),
        (council(debateRounds=4), "debateRounds: should be less than or equal to 3"),
        (council(memberTimeoutMs={"a/b": 0}), 'memberTimeoutMs["a/b"]: should be greater than or equal to 1'),
        (council(matching="${KEY}"), "modes.council.matching: should be 'model' or 'local'"),
        (council(timeoutMs="${UNSET}"), "modes.council.timeoutMs: reads ${UNSET}, which is not set"),
        ({"modes": {"budget": {"maxSpendUsd": float("nan")}}}, "maxSpendUsd: should be a finite number"),
        ({"modes": {"arena": {"verify": "pytest"}}}, "modes.arena.verify: should be a list"),
        ({"modes": {"arena": {"setup": ["ok", " "]}}}, "modes.arena.setup[1]: should be a shell command"),
        ({"modes": {"arena": {"workers": {}}}}, "modes.arena.workers.address: is required"),
        ({"modes": {"arena": {"workers": {"address": "h:1", "tls": {"keyFile": "k"}}}}}, "go together"),
        ({"modes": None}, "modes: should be an object"),
        ({"provider": {"a/b": {}}}, 'provider["a/b"]: a provider\'s id cannot contain a slash'),
        ({"provider": {"a\x1b[2J": {}}}, r'provider["a\u001b[2J"]'),
        ({"provider": {"x": {"kind": "command"}}}, 'provider.x: kind "command" needs "command"'),
        ({"provider": {"x": {"command": ["x"]}}}, 'provider.x: "command" needs "kind"'),
        (
            {"provider": {"x": {"kind": "codex", "env": [f"K={SECRET}"]}}},
            "provider.x.env[0]: should be a variable's",
        ),
        (gateway(baseURL=SECRET), "provider.gw.options.baseURL: should be a URL"),
        (gateway(apiKey=f"{SECRET}\nHost: x"), "provider.gw.options.apiKey: should be one line"),
        (f'{{\n"model": {SECRET}}}', "is not valid JSON: line 2"),
        ('{"discover": true, "discover": false}', "discover"),
        (" \n", "is empty; write {} for the defaults"),
        (r'{"model": "\ud83d"}', "an unpaired surrogate"),
        ("[]", "should contain one JSON object"),
        pytest.param("[" * 5000, "nested too deeply", id="deep"),
        (b'{\n"model": "\xe9"}', "line 2 is not UTF-8"),
        pytest.param(" " * (MAX_BYTES + 1), "is larger than 128 KiB", id="large"),
    ],
)
def test_a_mistake_gets_one_line_with_file_key_and_cause_and_no_secret(load, project, content, message):
    with pytest.raises(ConfigError) as caught:
        load(content, KEY=SECRET)
    text = str(caught.value)
    assert text.startswith(f"{project / 'moot.json'}: ")
    assert message in text
    assert text.isprintable()
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_mistake_in_the_users_file_is_not_blamed_on_the_project(load, user_file):
    with pytest.raises(ConfigError, match=f"^{user_file}: modes.council.timeoutMs"):
        load(council(maxMembers=2), user=council(timeoutMs=0))


def test_an_unknown_section_is_a_warning(load):
    loaded = load({"$schema": "x", "smallModel": "a/b", "unconnected": {"a": "b"}, "notes": ""})
    assert len(loaded.warnings) == 3
    assert 'did you mean "small_model"' in loaded.warnings[0]
    assert loaded.config.unconnected == {}


@pytest.mark.parametrize(
    "key",
    [
        "localonly",
        "local_only",
        "isolaton",
        "autonomy",
        "discovery",
        "providers",
        "Modes",
        "budget",
        "maxSpendUsd",
    ],
)
def test_a_misspelt_safeguard_is_an_error(load, key):
    with pytest.raises(ConfigError, match=f"{key}: unknown key; did you mean"):
        load({key: True})


@pytest.mark.parametrize("content", [{"localonly": True}, {"modes": {"budget": {"maxSpendUSD": 1}}}])
def test_a_miscased_safeguard_is_an_error_in_ax_codes_file_too(load, content):
    with pytest.raises(ConfigError, match="unknown key; did you mean"):
        load(content, name="ax-code.json")


def test_a_later_format_asks_for_an_upgrade(load):
    assert not load({"version": 1}).warnings
    with pytest.raises(ConfigError, match="Upgrade"):
        load({"version": 2, "modes": {"newKey": True}})


def test_ax_code_json_is_read_leniently(load):
    content = {
        "mcp": {"x": {"token": "${UNSET}"}},
        "provider": {"p": {"npm": "@ai-sdk/anthropic", "options": {"apiKey": "{env:KEY}"}}},
        "modes": {"council": {"maxMembers": 2, "chairmen": True}},
    }
    loaded = load(content, name="ax-code.json", KEY=SECRET)
    provider = loaded.config.provider["p"]
    assert (provider.kind, provider.options.api_key.get_secret_value()) == ("anthropic", SECRET)
    assert loaded.config.modes.council.max_members == 2
    (warning,) = loaded.warnings
    assert 'modes.council.chairmen: unknown key; did you mean "chairman"?' in warning
    assert loaded.trust is not None


def test_moot_json_is_preferred_to_ax_code_json(load, project):
    load(council(maxMembers=1), name="ax-code.json")
    assert load("{}").files[1:] == (project / "moot.json",)


def test_outside_a_repository_the_nearest_file_of_either_name_is_the_projects(tmp_path):
    (tmp_path / "moot.json").write_text("{}")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/ax-code.json").write_text("{}")
    assert load_config(tmp_path / "inner").files[-1] == tmp_path / "inner/ax-code.json"
