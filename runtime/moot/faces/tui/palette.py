"""The colours, once for Textual's style sheet and once for the names that rich text uses."""

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

_BACKGROUND, _FOREGROUND, _GREY = "#16181d", "#dcdfe4", "#8b93a1"
_RED, _GREEN, _YELLOW = "#f2777a", "#8fd19e", "#f0c674"
_BLUE, _MAGENTA, _CYAN = "#7aa9f7", "#c9a0f5", "#7fd0d8"

THEME = Theme(
    name="moot",
    primary=_BLUE,
    accent=_MAGENTA,
    success=_GREEN,
    warning=_YELLOW,
    error=_RED,
    foreground=_FOREGROUND,
    background=_BACKGROUND,
    surface="#1f232b",
    panel="#2b303b",
    variables={"text-muted": _GREY},
)

_NAMED = [Color.parse(colour).rgb for colour in (_RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN, _FOREGROUND)]
NAMED_COLOURS = TerminalTheme(
    background=Color.parse(_BACKGROUND).rgb,
    foreground=Color.parse(_FOREGROUND).rgb,
    normal=[Color.parse(_BACKGROUND).rgb, *_NAMED],
    bright=[Color.parse(_GREY).rgb, *_NAMED],
)
QUIET = "bright_black"
