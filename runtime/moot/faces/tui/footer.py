"""The bottom line: the selected mode, the specialist, and what the agent may do."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.message import Message
from textual.widgets import Static

from moot.modes.availability import Chip, Posture
from moot_actors.agent.results import Specialist


class ModeChip(Static):
    ALLOW_SELECT = False

    class Clicked(Message):
        pass

    def on_click(self) -> None:
        self.post_message(self.Clicked())


class Footer(HorizontalGroup):
    def compose(self) -> ComposeResult:
        yield ModeChip(id="chip", markup=False)
        yield Static(id="posture")
        yield Static(id="keys")

    def show(
        self, chip: Chip | None, specialist: Specialist | None, posture: Posture | None, *, has_patches: bool
    ) -> None:
        view = self.query_one(ModeChip)
        view.display = chip is not None
        if chip:
            view.update(chip.text)
            view.set_class(chip.hollow, "hollow")
        facts = [*_posture(posture), *([Text(specialist, "blue")] if specialist else [])]
        self.query_one("#posture", Static).update(Text(" · ").join(facts))
        self.query_one("#keys", Static).update(
            Text.styled("F4 patches", "green") if has_patches else "F1 help · F2 mode"
        )


def _posture(posture: Posture | None) -> list[Text]:
    if posture is None:
        return [Text("sandbox and autonomy unknown")]
    unconfined = posture.sandbox == "full-access"
    return [
        Text(posture.sandbox, "red" if unconfined else ""),
        Text("autonomous" if posture.autonomous else "asks first"),
        *([Text("network", "yellow")] if posture.network and not unconfined else []),
        *([Text("local-only", "green")] if posture.local_only else []),
    ]
