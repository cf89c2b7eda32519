"""Run by the peers' own Python, which has no Moot: peer_load.py PEER URL COUNCILS CONTEXT MODEL..."""

import asyncio
import json
import sys
import time

AT_ONCE = 64


async def litellm_council(url: str, context: str, models: list[str]) -> None:
    import litellm

    async def call(model: str) -> None:
        messages = [{"role": "user", "content": context}]
        stream = await litellm.acompletion(
            f"openai/{model}", messages, api_base=url, api_key="dummy", stream=True
        )
        reply = json.loads("".join([chunk.choices[0].delta.content or "" async for chunk in stream]))
        assert len(reply["issues"]) == 3, reply

    await asyncio.gather(*map(call, models))


async def star_chamber_council(url: str, context: str, models: list[str]) -> None:
    from star_chamber.council import run_council
    from star_chamber.types import CouncilConfig, ProviderConfig

    members = tuple(ProviderConfig("openai", name, "dummy", url, display_name=name) for name in models)
    result = await run_council(files={"orders.py": context}, config=CouncilConfig(members, synthesis=False))
    assert len(result.providers_responded) == len(models), result.failed_providers


async def main(peer: str, url: str, count: str, context: str, *models: str) -> None:
    council = {"litellm": litellm_council, "star-chamber": star_chamber_council}[peer]
    numbers = iter(range(int(count)))

    async def one_after_another() -> None:
        for _ in numbers:
            await council(url, context, list(models))

    await council(url, context, list(models))  # With a count of 0, this is the whole process.
    began = time.process_time()
    await asyncio.gather(*(one_after_another() for _ in range(AT_ONCE)))
    print((time.process_time() - began) * 1000 / max(1, int(count) * len(models)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
