import json

import pytest

from moot.errors import UsageError
from moot.modes.campaign.task_file import read_tasks
from moot.requests import make_request
from moot.requests.campaign import CampaignRequest

LIST = """\
# Spring cleaning

Use the standard library only.

- [ ] Fix the dates
  They are off by one.

  - also in exports
  ```
  - not a task
  ```
- [x] Done long ago
  with detail
* [X] Done too
+ Rename the flag
that is misspelt

<!--
- commented out
-->
---

## Later

1. Drop Python 2
\twith a tab
2) [ ] Update the docs
"""


def read(tmp_path, data, name="tasks.md"):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_tasks(tmp_path / name)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_list_is_read_as_people_write_it(tmp_path, encoding, end):
    listed = read(tmp_path, LIST.replace("\n", end).encode(encoding))
    assert listed.name == "Spring cleaning"
    assert [task.task for task in listed.tasks] == [
        "Fix the dates\nThey are off by one.\n\n- also in exports\n```\n- not a task\n```",
        "Rename the flag\nthat is misspelt",
        "Drop Python 2\nwith a tab",
        "Update the docs",
    ]
    assert listed.tasks[0].context == "Use the standard library only."
    assert listed.tasks[3].context.split() == [*listed.tasks[0].context.split(), "##", "Later"]


def test_json_lines_give_a_task_its_own_options(tmp_path):
    (tmp_path / "hidden.py").touch()
    lines = [{"id": 7, "task": "A", "acceptance": "hidden.py", "requireFix": True}, {"task": "B", "after": 7}]
    first, second = read(
        tmp_path, "\ufeff// Ours\r\n" + "\r\n\r\n".join(map(json.dumps, lines)), "t.jsonl"
    ).tasks
    assert (first.acceptance, first.require_fix) == ((str(tmp_path / "hidden.py"),), True)
    assert second.after == (first.id,) == ("7",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("Only prose.\n", "no task to do"),
        ("- [x] Done\n", "no task to do"),
        ("- a\n" * 1_001, "over 1,000 tasks"),
        (b"- a\n- caf\xe9\n", "line 2 is not UTF-8"),
        ('{"task": "a"}\n{"task":\n', "line 2 is not JSON"),
        ('{"task": "a", "needs": [1]}', "line 1: needs"),
        ('{"task": " "}', "line 1: The task is empty"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path, data, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, data)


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


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("---\ntags:\n  - work\n---\n- A\n", ["A"]),
        ("- [x]Done\n- [x ] Done\n- [X]\u00a0Done\n- [-] Dropped\n- ~~Dropped~~\n- [ ]A\n", ["A"]),
        ("- [x] Parent\n  - [x] Done\n  - [ ] A\n- Backend\n  - [x] Done\n", ["A"]),
        ("- A\n  ```\n  code\n- B\n", ["A", "B"]),
        ("- [x](https://example.com) is down\n", ["[x](https://example.com) is down"]),
    ],
)
def test_only_what_is_still_open_is_a_task(tmp_path, text, titles):
    assert [task.title for task in read(tmp_path, text).tasks] == titles
