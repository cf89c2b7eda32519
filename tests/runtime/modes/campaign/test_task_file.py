"""Task files: their formats, encodings and limits."""

import json
import tracemalloc

import pytest

from moot.errors import UsageError
from moot.modes.campaign.task_file import read_tasks
from moot.requests import make_request
from moot.requests.campaign import CampaignRequest

SAME_TASKS = {
    "tasks.md": "# Billing\nUse café prices.\n- [ ] Fix A\n  It is off.\n- [x] Fix C\n- [ ] Fix B\n",
    "tasks.yaml": "name: Billing\ncontext: Use café prices.\ntasks:\n  - |-\n    Fix A\n    It is off.\n"
    "  - task: Fix C\n    done: true\n  - task: Fix B  # soon\n",
    "tasks.json": '{"name": "Billing", "context": "Use café prices.",\n"tasks": [\n'
    '{"title": "Fix A", "description": "It is off."},\n"Fix B"]}\n',
}


def read(tmp_path, data, name="tasks.md"):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_tasks(tmp_path / name)


@pytest.mark.parametrize("name", SAME_TASKS)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_each_format_is_read_however_it_was_saved(tmp_path, name, encoding, end):
    listed = read(tmp_path, SAME_TASKS[name].replace("\n", end).encode(encoding), name)
    assert (listed.name, listed.context) == ("Billing", "Use café prices.")
    assert [task.task for task in listed.tasks] == ["Fix A\nIt is off.", "Fix B"]


OWN_OPTIONS = [
    {"id": 7, "task": "A", "acceptance": "hidden.py", "requireFix": True},
    {"task": "B", "after": 7},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", "\ufeff// Ours\r\n" + "\r\n\r\n".join(map(json.dumps, OWN_OPTIONS))),
        ("t.txt", "\n".join(map(json.dumps, OWN_OPTIONS))),
        ("t.json", json.dumps(OWN_OPTIONS, indent="\t")),
        ("t.json", "// Ours\n" + json.dumps(OWN_OPTIONS).replace("}, ", "}, // first\n")),
        ("t", json.dumps(OWN_OPTIONS)),
        (
            "t.YML",
            "---\n- {id: 7, task: A, acceptance: hidden.py, requireFix: yes}\n- task: B\n  after: [7]\n",
        ),
    ],
)
def test_a_task_can_have_its_own_options(tmp_path, name, text):
    (tmp_path / "hidden.py").touch()
    first, second = read(tmp_path, text, name).tasks
    assert (first.acceptance, first.require_fix) == ((str(tmp_path / "hidden.py"),), True)
    assert second.after == (first.id,) == ("7",)


def test_yaml_keeps_text_as_written_and_follows_anchors(tmp_path):
    text = (
        "- &base {task: no, id: 010, repairRounds: 2, verify: [make]}\n"
        "- <<: *base\n  id: 1.10\n- 'Fix #12: dates'"
    )
    first, second, third = read(tmp_path, text, "t.yaml").tasks
    assert (first.task, first.id, second.id, third.task) == ("no", "010", "1.10", "Fix #12: dates")
    assert (second.repair_rounds, second.verify) == (2, ("make",))


def test_a_finished_task_keeps_its_number_and_blocks_nothing(tmp_path):
    tasks = [{"task": "A", "done": True}, "B", {"task": "C", "after": [1, 2]}]
    request = make_request(CampaignRequest, **read(tmp_path, json.dumps(tasks), "t.json").added_to({}))
    assert (request.ids, request.tasks[1].after) == (["2", "3"], ("2",))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.md", "Only prose.\n", "no task to do"),
        ("t.md", "- [x] Done\n", "no task to do"),
        ("t.md", "- a\n" * 1_001, "over 1,000 tasks"),
        ("t.md", "".join("  " * depth + "- a\n" for depth in range(40)), "line 31 is nested"),
        ("t.md", b"- a\n- caf\xe9\n", "line 2 is not UTF-8"),
        ("t.md", "\n" * 400_001, "line 400001 is past"),
        ("t.md", '{"task": "a"}\n{"task":\n', "line 2 is not JSON"),
        ("t.md", '{"task": "a", "needs": [1]}', "line 1: needs"),
        ("t.md", '{"task": " "}', "line 1: The task is empty"),
        ("t.json", "[]", "no task to do"),
        ("t.json", '[\n"a",\n{"task": "b", "afer": 1}]', "line 3: afer"),
        ("t.json", '[\n"a"\n"b"]', "line 2 is not JSON"),
        ("t.json", '[\n"a",\n', "line 3 is not JSON"),
        ("t.json", '["a",\n7]', "line 2 should be a task's text"),
        ("t.json", '["a"]\n["b"]', "line 2 comes after the end"),
        ("t.json", '[\n{"task": "a", "task": "b"}]', "line 2: the key 'task' is given twice"),
        ("t.json", '{"tasks": ["a"], "verify": "make"}', "'verify' is not a key"),
        ("t.json", "[" * 100_000, "line 1 is not a task"),
        ("t.yaml", "", "no task to do"),
        ("t.yaml", "- a\n- Fix issue #12 in exports\n", "line 2 has a #"),
        ("t.yaml", "- a\n- Dates: fix them\n", "line 2 has no .task. key. Put quotes"),
        ("t.yaml", "- a\n- [ ] b\n", "line 2 is not valid YAML"),
        ("t.yaml", "- a\n-\n", "line 2 should be a task's text"),
        ("t.yaml", "- task: a\n  task: b\n", "line 1: the key 'task' is given twice"),
        ("t.yaml", "- task: a\n  done: soon\n", "line 1: done should be"),
        ("t.yaml", "- a\n---\n- b\n", "line 2 is not valid YAML"),
        ("t.yaml", "todo:\n- a\n", "line 1 should start a list"),
        ("t.yaml", "- !!python/object/apply:os.getcwd []\n", "line 1 is not valid YAML"),
        ("t.yaml", "&a [*a]", "line 1"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path, name, data, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, data, name)


def test_prose_above_many_tasks_is_kept_once(tmp_path):
    prose = "word " * 40_000
    sections = "".join(f"## Part {number}\n- [ ] Fix it\n" for number in range(900))
    tracemalloc.start()
    try:
        listed = read(tmp_path, f"{prose}\n\n{sections}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(listed.tasks), listed.context) == (900, prose.strip())
    assert peak < 100 * len(prose)


def test_a_long_context_that_many_tasks_repeat_is_refused_early(tmp_path):
    text = "## Small\n- [ ] Fix it\n## Large\n" + "word " * 40_000 + "\n\n" + "- [ ] Fix it\n" * 900
    with pytest.raises(UsageError, match=r"Task 161 has a context of 200,0"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([{"task": "a", "after": "x"}], "no task has that id"),
        ([{"task": "a", "after": 2}, {"task": "b", "after": 1}], "wait for each other"),
        (["a", {"task": "b", "id": "1"}], "Two tasks have the id"),
    ],
)
def test_tasks_that_cannot_be_ordered_are_refused(tasks, cause):
    with pytest.raises(UsageError, match=cause):
        make_request(CampaignRequest, tasks=tasks)
