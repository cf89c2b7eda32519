import pytest

from moot.errors import UsageError
from moot.faces.host.submissions import as_run_submission, read_run_submission
from moot.requests.agent import AgentRequest
from moot.requests.arena import ArenaRequest
from moot.requests.council import CouncilRequest

ARENA = {"tool": "arena", "task": "Fix it"}


def read_request(arguments):
    return read_run_submission(arguments).request


def test_a_null_or_an_empty_model_stands_for_one_that_is_left_out():
    providers = [{"providerID": "p", "modelID": None}, {"providerID": "q", "modelID": ""}]
    nulls = dict.fromkeys(["context", "mode", "strategy", "enableIfDisabled", "members", "waitSeconds"])
    assert read_request({**ARENA, **nulls, "providers": providers}) == ArenaRequest(
        **ARENA, members=("p", "q"), remote=True
    )


def test_each_tool_takes_its_documented_arguments():
    providers = [{"providerID": "p", "modelID": "org/m"}, {"providerID": "q"}]
    council = {"question": "Safe?", "context": "c", "kind": "design"}
    assert read_request({"tool": "council", **council, "debateRounds": 2, "providers": providers}) == (
        CouncilRequest(**council, debate_rounds=2, members=("p/org/m", "q"), remote=True)
    )
    arena = {"mode": "implement", "strategy": "diversity", "enableIfDisabled": True, "members": ["p/m"]}
    assert read_request({**ARENA, **arena}) == ArenaRequest(**ARENA, **arena, remote=True)
    agent = {"tool": "run", "text": "Look", "sandbox": "read-only", "localOnly": True}
    assert read_request(agent) == AgentRequest(**agent, remote=True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"verify": ["true"]}, "verify"),
        ({"project": "/"}, "project"),
        ({"config": "other.json"}, "config"),
        ({"remote": False}, "remote"),
        ({"providers": [{"providerID": "p", "baseURL": "http://elsewhere.test"}]}, "providers.0.baseURL"),
        ({"sandbox": "full-access"}, "sandbox"),
        ({"sandbox": "workspace-write"}, "sandbox"),
        ({"allowCheckChanges": True}, "allowCheckChanges"),
        ({"allow_known_failures": True}, "allow_known_failures"),
        ({"requireFix": False}, "requireFix"),
        ({"maxContext": 10**9}, "maxContext"),
        ({"yes": True}, "yes"),
        ({"trustProject": True}, "trustProject"),
    ],
)
def test_a_request_cannot_reach_further_than_the_host_allows(arguments, named):
    with pytest.raises(UsageError, match=f"^{named}"):
        read_request({**ARENA, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "the request must be an object."),
        ({"tool": "fan_out"}, "tool must be council, arena, campaign, check or run."),
        ({"tool": "council", "qestion": "Private"}, "question is required; qestion is not an argument"),
        ({**ARENA, "requireFix": True}, "A plan arena runs no checks"),
        ({**ARENA, "task": " \n"}, "task is empty."),
        ({**ARENA, "enableIfDisabled": "yes"}, "enableIfDisabled: Input should be a valid boolean."),
        ({**ARENA, "members": ["p/m"], "providers": [{"providerID": "p"}]}, "the request has both"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(UsageError) as raised:
        read_request(arguments)
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize(
    ("stored", "again"),
    [
        ({"localOnly": True, "remote": True, "kind": "review"}, {"localOnly": True}),
        (
            {"context": "Mine. GATHERED", "files": ["a.py"], "evidence": {"ownLength": 5}},
            {"context": "Mine.", "files": ["a.py"]},
        ),
        ({"context": "Mine. GATHERED", "files": ["a.py"], "evidence": {}}, None),
        ({"sandbox": "full-access"}, None),
        ({"maxContext": 100}, None),
    ],
)
def test_a_stored_request_is_offered_again_only_if_a_body_can_say_all_of_it(stored, again):
    asked = {"tool": "council", "question": "Safe?"}
    assert as_run_submission("council", asked | stored) == (again and asked | again)
