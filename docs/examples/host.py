"""An agent host. Each Markdown file in the folder QUEUE is a task, and each accepted patch lands on a branch.

Run `python host.py QUEUE` in a git project. SIGTERM lets it finish the tasks that it has taken. After a
kill, start it again. Traces go to OTEL_EXPORTER_OTLP_ENDPOINT.
"""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import moot

NAME = "nightshift"
QUEUE = Path(sys.argv[1])


async def reserve_migration_number(reason: str) -> int:
    """Reserve the number for a new database migration. No one else will get it.

    Args:
        reason: What the migration does, in one line.
    """
    with (QUEUE / "migrations.log").open("a+") as log:
        log.write(f"{reason!r}\n")
        log.seek(0)
        return len(log.readlines())


def no_todos(patch: moot.Patch) -> str | None:
    for line in patch.diff.splitlines():
        if line.startswith("+") and "TODO" in line:
            return f"Finish this instead of leaving a TODO: {line[1:].strip()}"
    return None


async def queued_tasks() -> AsyncIterator[moot.CampaignTask]:
    while True:
        for file in sorted(QUEUE.glob("*.md")):
            if text := file.read_text(encoding="utf-8-sig", errors="replace").strip():
                yield moot.CampaignTask(id=file.stem, task=text)
                file.rename(file.with_suffix(".taken"))  # Moot has stored the task by now.
        await asyncio.sleep(1)


async def start_or_resume(runtime: moot.AsyncioRuntime) -> moot.AsyncioHandle:
    tasks, tools, checks = queued_tasks(), [reserve_migration_number], [no_todos]
    for run in await runtime.runs():
        if run.title == NAME:
            return await runtime.resume(run.run_id, tasks=tasks, tools=tools, verify=checks)
    request = moot.CampaignRequest(name=NAME, branch=NAME, keep_open=True, enable_if_disabled=True)
    return runtime.start(request, tasks=tasks, tools=tools, verify=checks)


async def ask_a_person(campaign: moot.AsyncioHandle, task: moot.TaskChanged) -> None:
    print(*task.questions, sep="\n", flush=True)
    if answer := (await asyncio.to_thread(sys.stdin.readline)).strip():
        try:
            await campaign.answer(task.task_id, answer)
        except moot.UsageError as error:  # It has ended, and asks again when it is resumed.
            print(error)


async def main() -> None:
    provider = TracerProvider(resource=Resource.create({"service.name": NAME}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

    async with moot.open_asyncio_runtime(approve=moot.approve_runs) as runtime:
        campaign = await start_or_resume(runtime)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, campaign.close)
        async for event in campaign:  # The campaign goes on while this loop waits for a person.
            if isinstance(event, moot.TaskChanged) and event.state != "running":
                print(f"{event.task_id}: {event.state}", flush=True)
                if event.state == "needs_answer":
                    await ask_a_person(campaign, event)
        print((await campaign.result()).message)


asyncio.run(main())
