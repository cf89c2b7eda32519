"""Many calls in a fresh process, which prints what they cost: python -m benchmarks.load WORK URL COUNCILS"""

import json
import resource
import ssl
import sys
import time

import httpx
import trio

import moot
from benchmarks.harness import CONTEXT, require
from benchmarks.provider import MODELS, question
from moot_actors.council.review import Brief

CALLS_A_COUNCIL = len(MODELS) + 1
"""Its members and the clerk."""
CONNECTIONS = 64 * len(MODELS)
"""What Moot's gates allow by default."""


async def councils(url: str, count: int) -> None:
    async def convene(number: int) -> None:
        result = await runtime.council(question(number), context=CONTEXT)
        done = (result.status, result.cost.calls, result.clerk.status, len(result.findings))
        require(
            done == ("ok", CALLS_A_COUNCIL, "ok", 5), f"a council did not finish ok: {done} {result.notes}"
        )

    async with moot.open_runtime(approve=moot.approve_all) as runtime, trio.open_nursery() as nursery:
        for number in range(count):
            nursery.start_soon(convene, number)


async def bare_calls(url: str, count: int) -> None:
    """As many calls with a member's prompt, in httpx's cheapest way: a client for each connection."""
    prompt = Brief(question(0), CONTEXT).prompt()
    messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.text}]
    body = {"model": MODELS[0], "messages": messages, "stream": True}
    calls, unused_tls = iter(range(count * CALLS_A_COUNCIL)), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def one_after_another() -> None:
        async with httpx.AsyncClient(verify=unused_tls, timeout=None) as client:
            for _ in calls:
                async with client.stream("POST", f"{url}/chat/completions", json=body) as response:
                    lines = [line async for line in response.aiter_lines()]
                require("data: [DONE]" in lines, "a bare call failed")

    async with trio.open_nursery() as nursery:
        for _ in range(CONNECTIONS):
            nursery.start_soon(one_after_another)


def main() -> None:
    work = {"councils": councils, "bare": bare_calls}[sys.argv[1]]
    url, count = sys.argv[2], int(sys.argv[3])
    trio.run(work, url, 1)  # Imports and first uses belong to start-up.
    began = time.process_time()
    trio.run(work, url, count)
    cpu_ms = (time.process_time() - began) * 1000 / (count * CALLS_A_COUNCIL)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(json.dumps({"cpu_ms": cpu_ms, "peak_mb": peak_mb}))


if __name__ == "__main__":
    main()
