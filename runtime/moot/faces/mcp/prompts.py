"""The two prompts, which clients offer to their users as slash commands."""

from collections.abc import Mapping

from mcp.types import GetPromptResult, Prompt, PromptArgument, PromptMessage, TextContent

from moot.errors import UsageError

_COUNCIL = """\
Convene a council with Moot's `council` tool on this question:

{subject}

1. Gather the evidence yourself first. Members see only `question` and `context`, so put the code or diff
   itself in `context`, with paths and line numbers, and no secrets. Do not hand this to other agents.
2. Call `council` once, with `kind` set to `design` if this is about an approach and not about code. While the
   status is `running`, call `run_result` with the `runId`.
3. Check each finding against the code. Tell me which hold and how many members raised each, then which do not
   and why. Name any member that failed. Change nothing unless I ask."""

_ARENA = """\
Hold an arena with Moot's `arena` tool on this task:

{subject}

1. Use `plan` mode unless I asked for patches. `implement` mode needs a clean checkout: if it is not clean,
   tell me, and do not commit or stash for me.
2. Write `task` so that it stands alone, and put the code and constraints that matter in `context`.
3. Call `arena` once. While the status is `running`, call `run_result` with the `runId`. If the status is
   `disabled`, ask me before you pass `enableIfDisabled`.
4. Tell me the ranking, the reasons for it, and what was and was not verified. Merge nothing unless I ask."""

# Each prompt's one argument, its description and its text.
_PROMPTS = {
    "council": ("question", "Have several models review something independently.", _COUNCIL),
    "arena": ("task", "Have several models compete on plans or patches.", _ARENA),
}
_NO_SUBJECT = "(The one that we have just been working on. Ask me if that is not clear.)"


def describe_prompts() -> list[Prompt]:
    return [
        Prompt(
            name=name,
            description=description,
            arguments=[
                PromptArgument(name=subject, description=f"The {subject}; by default, the one at hand.")
            ],
        )
        for name, (subject, description, _) in _PROMPTS.items()
    ]


def fill_prompt(name: str, arguments: Mapping[str, str]) -> GetPromptResult:
    if name not in _PROMPTS:
        raise UsageError(f"There is no prompt {name[:80]!r}. Use: {', '.join(_PROMPTS)}.")
    subject, description, template = _PROMPTS[name]
    if unknown := [key for key in arguments if key != subject]:
        raise UsageError(f"The {name} prompt takes {subject}, and not {unknown[0][:80]!r}.")
    text = template.format(subject=arguments.get(subject, "").strip() or _NO_SUBJECT)
    return GetPromptResult(
        description=description, messages=[PromptMessage(role="user", content=TextContent(text=text))]
    )
