"""Use the terminal UI as a person would, and save its screen. Run it through scripts/screenshot."""

import asyncio
import re
import sys
from collections.abc import Callable
from pathlib import Path

import trio

from moot.demo.files import make_project, write_config
from moot.demo.replies import DemoScript
from moot.faces.tui.app import MootApp
from moot.faces.tui.link import open_link
from moot.runtime import open_runtime
from moot.scripted.server import ScriptedProvider

SIZE = (104, 47)


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(120):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def picture(project: Path, config: Path) -> str:
    async with open_link(open_runtime(config, project=project), yes=True) as link:
        app = MootApp(link, project)
        async with app.run_test(size=SIZE) as pilot:
            await until(lambda: "autonomous" in app.export_screenshot())
            await pilot.press("f2", "down", "enter")
            app.prompt.text = "--diff=HEAD~1 Is this commit ready to ship?"
            await pilot.press("enter")
            await until(lambda: app.chat.last_result and not app.chat.busy)
            if not app.chat.last_result or app.chat.last_result.status != "ok":
                sys.exit(f"The council did not finish: {app.chat.last_result}")
            await pilot.pause(0.5)
            app.prompt.insert("/arena --mode implement Make the shares add up to the bill")
            await pilot.pause(0.5)
            return app.export_screenshot(title="moot tui", simplify=True)


def self_contained(svg: str) -> str:
    """Without the web font that rich links to."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.S)
    return svg.replace("Fira Code, monospace", "Menlo, Consolas, DejaVu Sans Mono, monospace")


def main(target: Path) -> None:
    project, config = Path.home() / "bills", Path.home() / "moot.json"
    trio.run(make_project, project)
    with ScriptedProvider(DemoScript()) as server:
        write_config(config, server.base_url())
        svg = asyncio.run(picture(project, config))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(self_contained(svg))
    print(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
