"""The patches of an implement arena, to read in turn and to choose from."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from moot.faces.tui import drawing
from moot.faces.tui.drawing import QUIET
from moot.reports import document
from moot.reports.document import Bullets, Code, joined
from moot.reports.views.common import status_mark
from moot.reports.views.rulings import examination_section
from moot_actors.arena.results import ArenaResult, Contestant
from moot_actors.kernel.results import RunResult
from moot_records.wording import count


def patches_of(result: RunResult) -> list[Contestant]:
    return [entry for entry in result.contestants if entry.diff] if isinstance(result, ArenaResult) else []


def _objection(entry: Contestant) -> str | None:
    """Return what speaks against applying a patch. Passing the checks is not enough: it must be accepted."""
    if entry.verification != "pass":
        return entry.verification
    return None if entry.decision in (None, "accepted") else str(entry.decision).replace("_", " ")


class PatchScreen(ModalScreen[str]):
    """Gives the id of the contestant to apply, or None."""

    BINDINGS = [
        Binding("escape,q", "dismiss"),
        Binding("right,tab", "turn(1)", priority=True),
        Binding("left,shift+tab", "turn(-1)", priority=True),
        Binding("a", "apply"),
    ]

    def __init__(self, arena: ArenaResult) -> None:
        super().__init__()
        self._winner = arena.winner
        self._patches = patches_of(arena)
        self._place = 0
        self._warned = False

    def compose(self) -> ComposeResult:
        yield Static(id="contestant")
        with VerticalScroll():
            yield Static(id="reasons")
            yield Static(id="patch")
        yield Static(id="keys")

    def on_mount(self) -> None:
        self.action_turn(0)

    def action_turn(self, step: int) -> None:
        self._place, self._warned = (self._place + step) % len(self._patches), False
        entry = self._patches[self._place]
        facts: list[document.Text | None] = [
            [f"{self._place + 1}/{len(self._patches)} ", Code(entry.id)],
            status_mark(entry.verification),
            status_mark(entry.decision) if entry.decision and entry.verification == "pass" else None,
            "winner" if entry.id == self._winner else None,
            f"{count(len(entry.changed_files), 'file')}, +{entry.added_lines} -{entry.removed_lines}",
        ]
        self._write("contestant", drawing.line(joined(facts, " · "), "bold"))
        reasons = list(dict.fromkeys([*entry.decision_reasons, *entry.reasons]))
        self.query_one("#reasons", Static).update(
            drawing.page([Bullets(reasons), *examination_section(entry)])
        )
        self._write("patch", drawing.patch(entry.diff or ""))
        self._write("keys", Text.styled("a apply · ← → other patches · ↑ ↓ scroll · Esc back", QUIET))
        self.query_one(VerticalScroll).scroll_home(animate=False)

    def action_apply(self) -> None:
        entry = self._patches[self._place]
        objection = _objection(entry)
        if objection is None or self._warned:
            self.dismiss(entry.id)
        else:
            self._warned = True
            warning = f"Its verdict is {objection}. Press a again to apply it anyway."
            self._write("keys", Text.styled(warning, "yellow"))

    def _write(self, part: str, text: Text) -> None:
        self.query_one(f"#{part}", Static).update(text)
