"""The providers that need no config: vendors' API keys, agent CLIs and servers on their usual ports."""

from collections.abc import Mapping

from moot.config.schema import ProviderConfig
from moot.providers.http.presets import Preset
from moot.providers.programs.known import KNOWN_CLIS


def candidates(presets: Mapping[str, Preset]) -> dict[str, ProviderConfig]:
    """What the config would say of each, in order of preference: the quickest and strongest first."""
    hosted = {name: ProviderConfig() for name, preset in presets.items() if not preset.local}
    programs = {kind: ProviderConfig.model_validate({"kind": kind}) for kind in KNOWN_CLIS}
    local = {name: ProviderConfig() for name, preset in presets.items() if preset.local}
    return hosted | programs | local


def ways_to_two_members(connected: int, local_only: bool, discover: bool) -> str:
    """For a refusal: the least that the user can do about it."""
    ways = [f"run Ollama, and `ollama pull` {'a second model' if connected else 'two models'}"]
    if not local_only:
        programs = ", ".join(cli.executable for cli in KNOWN_CLIS.values())
        ways[:0] = [
            "set OPENROUTER_API_KEY: one key gives three families of models",
            "set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY: one gives several models of one family",
            f"install and log in to {'another' if connected else 'two'} of these agent programs: {programs}",
        ]
    if not discover:
        ways = [f'set "discover" to true, and {way}' for way in ways]
    provider = 'a provider that has "local": true' if local_only else '"provider"'
    ways.append(f"list {'another model' if connected else 'two models'} under {provider} in moot.json")
    lines = "\n".join(f"• {way}" for way in ways)  # A report would escape a dash.
    return f"The shortest ways to two members:\n{lines}"
