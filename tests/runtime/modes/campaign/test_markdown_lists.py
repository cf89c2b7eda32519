"""Markdown task lists as people write them."""

import pytest

from moot.errors import UsageError
from moot.modes.campaign.task_file import markdown_tasks

# Each list's open tasks are "Fix A" and "Fix B".
LISTS = {
    "plain bullets": "- Fix A\n- Fix B\n",
    "mixed bullets": "* Fix A\n+ Fix B",
    "numbered": "1. Fix A\n2) Fix B\n",
    "numbered boxes": "1. [ ] Fix A\n2. [x] Fix C\n10. [ ] Fix B\n",
    "sloppy boxes": "- [x]Fix C\n- [x ] Fix C\n- [X]\u00a0Fix C\n- [] Fix A\n-   [ ]Fix B\n- [ ]\n",
    "pasted from a word processor": "•\tFix A\n• Fix B\n",
    "pasted from a web page": "-\u00a0Fix A\n\u200b- Fix B\n##\u00a0Out\u00a0of\u00a0scope\n- Fix C\n",
    "a message": "Please do these:\n\n1. Fix A\n2. Fix B\n\nPlease don't:\n- touch billing\n\nThanks\n",
    "dated sections": "## Backend\n- Fix A\n- Fix B\n## Done 2026-01-03\n- Fix C\n## Done in May\n- Fix D\n",
    "boxes for another time": "- [ ] Fix A\n- [ ] Fix B\n## Not for this sprint\n- [ ] Fix C\n",
    "one list under a warning": "Do these, and do not add packages:\n- Fix A\n- Fix B\n",
    "a struck bullet": "- Fix A\n- Fix B\n~~- Fix C~~\n",
    "unicode boxes": "☐ Fix A\n☑ Fix C\n- ☐ Fix B\n",
    "all indented": "    - Fix A\n    - Fix B\n",
    "typed with tabs": "Tasks:\n\t- Fix A\n\t- Fix B\n",
    "indented under headings": "## Backend\n    - Fix A\n## Frontend\n    - Fix B\n",
    "one stray space": "- Fix A\n - Fix B\n",
    "nested details": "- Fix A\n  - in exports\n    - and CSV\n- Fix B\n\n  More about it.\n",
    "details indented too little": "1. Fix A\n  - in exports\n  1. first\n2. Fix B\n\n  More about it.\n",
    "sub-checkboxes": "- [ ] Fix A\n  - [ ] parser\n  - [x] printer\n- [ ] Fix B\n",
    "boxes under plain parents": "- Backend\n  - [ ] Fix A\n  - [x] Fix C\n- Frontend\n  - [ ] Fix B\n",
    "a ticked parent": "- [x] Dates\n  - [x] Fix C\n  - [ ] Fix A\n- [ ] Fix B\n",
    "a dropped parent": "- [-] Rewrite\n  - [ ] Fix C\n- [ ] Fix A\n- [ ] Fix B\n",
    "rules and out of scope": (
        "# Sprint\n## Rules\n- No new dependencies\n## Tasks\n- [ ] Fix A\n- [ ] Fix B\n"
        "## Out of scope\n- Drop the legacy tables\n"
    ),
    "boxes that are out of scope": "- [ ] Fix A\n- [ ] Fix B\n\n### Out of scope (for now)\n- [ ] Fix C\n",
    "a bullet among boxes": "- [ ] Fix A\n- keep the API\n- [ ] Fix B\n",
    "sections without boxes": (
        "# Plan\n## Notes\n- We use pytest\n## To do\n- Fix A\n## Later\n- Fix B\n## Done ✅\n- Fix C\n"
        "## 🚫 Out-of-scope for v2\n- Fix D\n### Database\n- Fix E\n## Won't do\n- Fix F\n"
    ),
    "labels": (
        "TODO:\n- Fix A\n- Fix B\n\nDone:\n- Fix C\n\nDo not touch:\n- billing\n\nNotes\n- be careful\n"
    ),
    "a sentence as label": "- Fix A\n- Fix B\n\nThe following are out of scope for tonight:\n\n- Fix C\n",
    "bold headings": "**Tasks**\n- Fix A\n- Fix B\n\n**Non-goals:**\n\nThese can wait.\n\n- Fix C\n",
    "sections as items": "- Tasks\n  - Fix A\n  - Fix B\n- Done\n  - Fix C\n- Out of scope:\n  - Fix D\n",
    "topics": "# Q3\n## Build system\n- Fix A\n## Notes API\n- Fix B\n",
    "underlined headings": "Sprint\n======\n\nTasks\n-----\n- Fix A\n- Fix B\n\nDone\n----\n- Fix C\n",
    "struck out": (
        "- ~~Fix C~~\n- Fix A\n- ~~Fix D~~ (moved to Q3)\n- <del>Fix E</del>\n- **~~Fix F~~**\n- ~Fix G~\n"
        "- ~~Fix H, over\n  two lines~~\n- Fix B\n"
    ),
    "a struck box and section": "- [ ] ~~Fix C~~\n- [ ] Fix A\n- [ ] Fix B\n## ~~Phase 2~~\n- [ ] Fix D\n",
    "done in words": (
        "- ✅ Fix C\n- Fix A\n- Fix D (done)\n- DONE: Fix E\n- Fix F - done\n- Fix G (won't fix)\n- Fix B\n"
        "- Note: keep the API\n"
    ),
    "code fences": (
        "Format:\n```md\n- [ ] Fix C\n# Done\n-[ ] typo\n```\n- Fix A\n  ~~~\n  - Fix D\n  ~~~\n"
        "- Fix B\n```\n- Fix E\n```\n"
    ),
    "a fence left open in an item": "- Fix A\n  ```\n  code\n- Fix B\n",
    "indented code": "The config is\n\n    - name: x\n    # Done\n\nNow:\n- Fix A\n- Fix B\n",
    "a table": "| Module | Owner |\n| --- | --- |\n| api | core |\n- Fix A\n- Fix B\n",
    "a quotation": "> - [ ] Fix C\n> - Fix D\n\n- Fix A\n- Fix B\n",
    "front matter": "---\ntitle: Work\ntags:\n  - work\n---\n- Fix A\n- Fix B\n",
    "TOML front matter": '+++\ntitle = "Work"\n+++\n- Fix A\n- Fix B\n',
    "comments": (
        "<!--\n- [ ] Fix C\n```\n-->\n- Fix A <!-- ask first\n- Fix D\n-->\n<!-- - Fix E -->\n- Fix B\n"
    ),
    "collapsed sections": (
        "<details>\n<summary>Backend</summary>\n- Fix A\n- Fix B\n</details>\n\n"
        "<details><summary><b>Done</b></summary>\n\n- Fix C\n\n</details>\n"
    ),
    "a table of contents": "# Plan\n## Contents\n- [Backend](#backend)\n## Backend\n- Fix A\n- Fix B\n",
    "a GitHub issue": (
        "### Is there an existing issue for this?\n\n- [X] I have searched\n\n### Steps to reproduce\n\n"
        "1. Open it\n2. Click\n\n### Environment\n\n- OS: Linux\n\n### Tasks\n\n- [ ] Fix A\n- [ ] Fix B\n\n"
        "### Acceptance criteria\n\n- [ ] The tests pass\n\n_No response_\n\ncc @team #123\n"
    ),
    "an issue with criteria alone": (
        "## Summary\nIt breaks.\n## Acceptance criteria\n- [ ] Fix A\n- [ ] Fix B\n"
    ),
    "meeting notes": (
        "# Notes\n## Attendees\n- Ops\n## Decisions\n- Ship\n## Action items\n- Fix A\n- Fix B\n"
    ),
    "headings with files": "# Plan\n## Fix A\n- `src/a.py`\n- tests/\n## Fix B\n- b.py: the parser\n",
    "headings with prose": "## Fix A\nIt is off.\n## Fix B\nIt is slow.\n## Notes\n- Be careful\n",
    "headings with details": "# Fix A\n- only in exports\n### Steps\n1. Parse it\n# Fix B\nFiles:\n- b.py\n",
    "headings in groups": (
        "# Plan\n## Backend\n### Fix A\n### ~~Fix C~~\n### Fix D (done)\n## Tasks\n### Fix B\n"
    ),
    "headings with boxes": "## [ ] Fix A\n- [ ] first\n## [x] Fix C\n- gone\n## [ ] Fix B\n- second\n",
}


def titles(text):
    return [task.title for task in markdown_tasks(text).tasks]


@pytest.mark.parametrize("name", LISTS)
def test_only_the_open_tasks_are_read(name):
    assert titles(LISTS[name]) == ["Fix A", "Fix B"]
    assert titles("\ufeff" + LISTS[name].replace("\n", " \r\n")) == ["Fix A", "Fix B"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "- [x](https://example.com) is down\n- [api] Fix A\n",
            ["[x](https://example.com) is down", "[api] Fix A"],
        ),
        ("- Remove `<!--` from titles\n- Use ~~a~~ b\n", ["Remove `<!--` from titles", "Use ~~a~~ b"]),
        ("- ~/.config is ignored\n- Done button is grey\n", ["~/.config is ignored", "Done button is grey"]),
        ("Add type hints to each of:\n- a.py\n- b.py\n", ["a.py", "b.py"]),
        ("# Add type hints\n- a.py\n- b.py\n", ["Add type hints"]),
        ("## Datum parsen\n- datum.py\n## Trinkgeld\n- geld.py\n", ["Datum parsen", "Trinkgeld"]),
        ("## Task 1: Dates\n- Parse them\n## Task 2: Tips\n- Add them\n", ["Task 1: Dates", "Task 2: Tips"]),
        (
            "## Don't log passwords\nEver.\n## Dates are off\nBy one.\n",
            ["Don't log passwords", "Dates are off"],
        ),
        ("- Fix A\n  -verbose is the flag\n  [x] is an index\n  [1, 2] too\n", ["Fix A"]),
    ],
)
def test_text_that_only_looks_like_markup_is_kept(text, expected):
    assert titles(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- [ ] Fix A\n-[ ] Round\n", "line 2 needs a space before"),
        ("- [ ] Fix A\n  *[x] Round\n", "line 2 needs a space before"),
        ("- [ ] Fix A\n[ ] Round\n", "line 2 has a checkbox but no bullet"),
        ("- [ ] Fix A\n– [ ] Round\n", "line 2 has a mistyped bullet"),
        ("- \\[ \\] Round\n", "line 1 has a mistyped"),
        ("- [ ] Fix A\n- [ Round\n", "line 2 has a mistyped checkbox"),
        ("- [ ] Fix A\n- ( ) Round\n", "line 2 has a mistyped checkbox"),
        ("- Fix A\n-Round\n", "line 2 needs a space after its bullet"),
        ("1. Fix A\n2.Round\n", "line 2 needs a space after its bullet"),
        ("- Fix A\n##Done\n- Fix C\n", "line 2 needs a space after its #"),
        ("---\na: b\n---\n- [ ] Fix A\n- [~] Dropped\n", r"line 5 has the unknown mark \[~\]"),
        ("- [/] Started\n", r"line 1 has the unknown mark \[/\]"),
        ("- Fix A\n- ❌ Fix C\n", "line 2 has the unknown mark"),
        ("- ~~Use Redis~~ Use files\n", "line 1 is partly struck out"),
        ("- Fix A\nOut of scope:\n- Fix C\n", "line 2 continues the item above"),
        ("Carry on with these\n3. Fix A\n4. Fix B\n", "line 2 continues the paragraph"),
        ("- Fix A\n\nText\n```\n- Fix B\n", "line 4 opens a code block"),
        ("- Fix A\n<!-- later\n- Fix B\n", "line 2 opens an HTML comment"),
        ("Some text.\n\n    - [ ] Fix A\n", "line 3 is indented so far"),
        ("| Done | Task |\n|-|-|\n| [ ] | Fix A |\n", "line 3 has a checkbox in a table"),
        ("# Plan\n## Tasks\n| Task | Owner |\n|-|-|\n| Fix A | core |\n", "no task to do"),
        ("- [ ] Fix A\n## Done\n- [ ] Fix C\n", "line 3 is an open task, but line 2"),
        ("## Fix the exports\n- Add a header\n## Clean up\n- Remove x\n", "line 1 is ambiguous.*line 2"),
        ("## Add a tip\n- tip.py\n## Backend\n- Fix A\n", "line 1 is ambiguous.*line 4"),
        (
            "## Dates are wrong in exports\n- only on Safari\n## Tips are wrong in bills\n- always\n",
            "ambiguous",
        ),
        ("## Tasks\n- Fix A\n## Hors périmètre\n- Fix C\n", "line 4 is ambiguous"),
        ("Tasks:\n- Fix A\n\nMind you:\n- No new packages\n", "line 5 is ambiguous"),
        ("tasks:\n  - task: Fix A\n    verify: make\n", "line 2 looks like YAML"),
        ("- [x] Fix C\n- Fix A\n", "no task to do. Only open checkboxes.*: 2"),
        ("## Goal\nSpeed.\n## Fix A\nIt is slow.\n", "line 1 is ambiguous: a heading of one word"),
        ("## Tasks\n- Fix A\n## Checklist\n- [ ] I read the guide\n", "line 4 is ambiguous"),
        ("Please do these:\n- Fix A\n\nThings you must not do:\n- Fix C\n", "line 4 is ambiguous"),
        ("- Fix A\n## Avoid\n### Database\n- Fix C\n", "line 2 is ambiguous"),
        ("# Sprint\n## Goals\n- Be fast\n## Backend\n- Fix A\n", "line 2 is ambiguous"),
        ("## Tasks\n- Fix A\n### Waiting for design\n- Fix C\n", "line 3 is ambiguous"),
        ("- [ ] Fix A\n- **[ ] Fix B**\n", "line 2 has its checkbox inside"),
        ("# Ideas\n- Fix C\n", "no task to do.*: 2"),
        ("## Describe the bug\nIt breaks.\n## Steps to reproduce\n1. Open it\n", "no task to do"),
    ],
)
def test_a_mistyped_or_ambiguous_line_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        markdown_tasks(text)


def test_a_task_keeps_its_detail_as_written():
    listed = markdown_tasks(
        "1. Fix A\n   It is off.\n\n   <!-- secret -->\n   - also in exports\n"
        "   ```\n   <!-- kept -->\n   ```\n"
        "2. Fix B\nthat is misspelt\n3. Fix C\n\twith a tab\n```\ncode\n```\n"
    )
    assert [task.task for task in listed.tasks] == [
        "Fix A\nIt is off.\n\n- also in exports\n```\n<!-- kept -->\n```",
        "Fix B\nthat is misspelt",
        "Fix C\n\twith a tab\n```\ncode\n```",
    ]
    assert markdown_tasks(LISTS["a struck bullet"]).tasks[1].task == "Fix B"
    assert markdown_tasks(LISTS["headings with files"]).tasks[0].task == "Fix A\n- `src/a.py`\n- tests/"


def test_what_is_not_a_task_is_context_for_the_tasks_that_it_is_about():
    listed = markdown_tasks(
        "# Sprint\nUse the standard library.\n## Backend\nIt is Django.\n- [ ] Fix A\n- [x] Old\n"
        "## Frontend\n- Forms\n  - [ ] Fix B\n## Done\n- Older\n## Out of scope\n- [ ] Drop the tables\n"
    )
    assert (listed.name, listed.context) == (
        "Sprint",
        "Use the standard library.\n\n## Out of scope\n- [ ] Drop the tables",
    )
    assert [task.context for task in listed.tasks] == [
        "## Backend\n\nIt is Django.",
        "## Frontend\n\nThis is a part of: Forms",
    ]
    assert listed.notes[0].endswith("only context: 13.")
