"""The agent CLIs that Moot can drive, by the `kind` that names them in the config."""

from moot.providers.programs import claude_code, codex, gemini_cli, opencode, qwen_code
from moot.providers.programs.agent_cli import AgentCli

KNOWN_CLIS: dict[str, AgentCli] = {
    "claude-code": claude_code.CLI,
    "codex": codex.CLI,
    "gemini-cli": gemini_cli.CLI,
    "opencode": opencode.CLI,
    "qwen-code": qwen_code.CLI,
}
