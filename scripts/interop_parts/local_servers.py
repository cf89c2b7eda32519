"""Councils against real llama.cpp and Ollama. Start it through `scripts/interop local-servers`.

It tests the protocol, not the reviews, so a model of a hundred million parameters is enough.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import trio

from moot.providers.http.clients import ClientPool
from moot.providers.http.endpoint import Endpoint
from moot.providers.http.listing import list_models
from moot.providers.http.models import http_model
from moot_actors.calls.model import ModelError, ModelRequest, ReplySchema, UserMessage

HOME = Path.home()
MOOT = Path(sys.executable).with_name("moot")
LLAMA_URL, OLLAMA_URL = "http://127.0.0.1:8080", "http://127.0.0.1:11434"
LLAMA_KEY = "dummy-key"
LLAMA_WINDOW, OLLAMA_WINDOW = 8192, 256
START_SECONDS = 120

BEFORE = 'def find_user(db, name):\n    return db.execute("SELECT * FROM users WHERE name = ?", (name,))\n'
AFTER = "def find_user(db, name):\n    return db.execute(f\"SELECT * FROM users WHERE name = '{name}'\")\n"
VERDICT = ReplySchema("verdict", {"type": "object", "properties": {"safe": {"enum": ["yes", "no"]}}})


class Checks:
    def __init__(self):
        self.failed = 0

    def report(self, name, passed, seen):
        self.failed += not passed
        print(f"{'ok  ' if passed else 'FAIL'}  {name}: {seen}", flush=True)


@contextmanager
def serving(argv, ready_url, **variables):
    log = HOME / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(argv, env=os.environ | variables, stdout=output, stderr=output)
    try:
        give_up = time.monotonic() + START_SECONDS
        while not is_ready(ready_url):
            if server.poll() is not None or time.monotonic() > give_up:
                sys.exit(f"{argv[0]} did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.2)
        yield
    finally:
        server.terminate()
        server.wait()


def is_ready(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


def ask(endpoint, text="Say hello.", *, model="a", context=None, **fields):
    """The reply, or the `ModelError`."""
    request = ModelRequest(
        system="Be brief.", messages=(UserMessage(text),), **{"max_output_tokens": 24} | fields
    )

    async def generate():
        async with ClientPool() as pool:
            try:
                return await http_model(endpoint, "real", model, pool, context).generate(
                    request, lambda _: None
                )
            except ModelError as error:
                return error

    return trio.run(generate)


def check_reply(checks, name, outcome, is_right):
    if isinstance(outcome, ModelError):
        checks.report(name, False, outcome)
    else:
        checks.report(name, is_right(outcome), f"{outcome.text[:60]!r}, {outcome.ending}, {outcome.usage}")


def check_error(checks, name, outcome, kind):
    checks.report(name, isinstance(outcome, ModelError) and outcome.kind == kind, outcome)


def check_format(checks, name, endpoint, *, holds_schema):
    check_reply(checks, f"{name} streams", ask(endpoint), lambda reply: bool(reply.text and reply.usage))
    cut = ask(endpoint, "Write a long story about a dog.", max_output_tokens=3)
    check_reply(checks, f"{name} reports a cut reply", cut, lambda reply: reply.ending == "truncated")
    check_reply(
        checks, f"{name} takes an effort", ask(endpoint, effort="max"), lambda reply: bool(reply.text)
    )
    if holds_schema:
        verdicts = ('{"safe":"yes"}', '{"safe":"no"}')
        held = ask(endpoint, "Is milk safe? Answer in JSON.", schema=VERDICT, max_output_tokens=48)
        check_reply(
            checks, f"{name} holds a schema", held, lambda reply: "".join(reply.text.split()) in verdicts
        )


def check_listing(checks, name, endpoint):
    async def listed():
        async with ClientPool() as pool:
            return await list_models(endpoint, pool)

    models = trio.run(listed)
    seen = {model.id: model.limits.context for model in models}
    checks.report(f"{name} lists models with their windows", bool(seen) and all(seen.values()), seen)


def changed_repository():
    project = HOME / "project"
    project.mkdir()
    (project / "users.py").write_text(BEFORE)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Find users"]):
        git = ["git", "-c", "user.name=Interop", "-c", "user.email=interop@example.invalid"]
        subprocess.run([*git, *arguments], cwd=project, check=True, capture_output=True)
    (project / "users.py").write_text(AFTER)
    return project


def check_council(checks, name, project, kind, url):
    """A tiny model may ramble until it is cut off, so `invalid` is a fair outcome; `error` is not."""
    limit = {"context": 8192, "output": 400}
    provider = {
        "kind": kind,
        "local": True,
        "options": {"baseURL": url, "apiKey": LLAMA_KEY},
        "models": {"a": {"limit": limit}, "b": {"limit": limit}},
    }
    config = HOME / "moot.json"
    modes = {"council": {"timeoutMs": 600_000}}
    config.write_text(json.dumps({"discover": False, "provider": {"real": provider}, "modes": modes}))
    argv = [
        MOOT,
        "council",
        "Is this change safe?",
        "--diff",
        "--yes",
        "--format",
        "json",
        "--config",
        config,
    ]
    done = subprocess.run(argv, cwd=project, capture_output=True, text=True, check=False)
    if not done.stdout:
        checks.report(f"{name} council on a diff", False, done.stderr)
        return
    result = json.loads(done.stdout)
    statuses = [member["status"] for member in result["members"]]
    errors = [member["error"] for member in result["members"] if member["error"]]
    seen = f"{result['status']}, members {statuses}, {len(result['findings'])} findings"
    passed = "ok" in statuses and set(statuses) <= {"ok", "invalid"}
    checks.report(f"{name} council on a diff", passed, "; ".join([seen, *errors, *result["notes"]]))


def check_llama_cpp(checks, program, model, project):
    def endpoint(kind, key=LLAMA_KEY):
        return Endpoint(kind=kind, base_url=f"{LLAMA_URL}/v1", key=key, local=True)

    argv = [
        program,
        "-m",
        model,
        "--port",
        "8080",
        "-c",
        str(LLAMA_WINDOW),
        "-np",
        "1",
        "--api-key",
        LLAMA_KEY,
    ]
    with serving([*argv, "--jinja", "--threads", "1"], f"{LLAMA_URL}/health"):
        check_listing(checks, "llama.cpp", endpoint("openai-compatible"))
        for kind in ("openai-compatible", "openai", "anthropic"):
            name = f"llama.cpp as {kind}"
            # Its Responses and Messages endpoints ignore schemas.
            check_format(checks, name, endpoint(kind), holds_schema=kind == "openai-compatible")
            check_error(checks, f"{name} names a bad key", ask(endpoint(kind, "wrong-key")), "auth")
            check_error(checks, f"{name} names an overflow", ask(endpoint(kind), "word " * 9000), "too_large")
        check_council(checks, "llama.cpp", project, "openai-compatible", f"{LLAMA_URL}/v1")


def check_ollama(checks, program, model, project):
    native = Endpoint(kind="ollama", base_url=OLLAMA_URL, local=True)
    compatible = Endpoint(base_url=f"{OLLAMA_URL}/v1", local=True)
    long_prompt = "word " * 3 * OLLAMA_WINDOW
    (HOME / "Modelfile").write_text(f"FROM {model}\nPARAMETER num_thread 1\n")
    with serving([program, "serve"], OLLAMA_URL, OLLAMA_CONTEXT_LENGTH=str(OLLAMA_WINDOW)):
        for arguments in (["create", "a", "-f", HOME / "Modelfile"], ["cp", "a", "b"]):
            subprocess.run([program, *arguments], check=True, capture_output=True)
        check_listing(checks, "Ollama", native)
        check_format(checks, "Ollama as openai-compatible", compatible, holds_schema=True)
        cut = ask(compatible, long_prompt)
        check_error(checks, "Ollama as openai-compatible is caught cutting a prompt", cut, "too_large")
        overflow = ask(native, long_prompt, context=OLLAMA_WINDOW)
        check_error(checks, "Ollama names an overflow", overflow, "too_large")
        check_error(checks, "Ollama names an unknown model", ask(native, model="absent"), "unknown_model")
        check_format(checks, "Ollama", native, holds_schema=True)
        for name in ("widens its window", "counts a cached prompt in full"):
            whole = ask(native, long_prompt, max_output_tokens=2)
            check_reply(
                checks, f"Ollama {name}", whole, lambda reply: reply.usage.input_tokens > OLLAMA_WINDOW
            )
        check_council(checks, "Ollama", project, "ollama", OLLAMA_URL)


def main():
    parser = argparse.ArgumentParser(prog="scripts/interop local-servers", description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a GGUF file of an instruction-tuned model")
    parser.add_argument("--llama-server", default="llama-server", help="the program, by name or path")
    parser.add_argument("--ollama", default="ollama", help="the program, by name or path")
    parser.add_argument("--only", choices=["llama.cpp", "ollama"])
    arguments = parser.parse_args()
    servers = {
        "llama.cpp": (check_llama_cpp, arguments.llama_server),
        "ollama": (check_ollama, arguments.ollama),
    }
    chosen = [servers[arguments.only]] if arguments.only else list(servers.values())
    if not arguments.model.is_file():
        parser.error(f"there is no file {arguments.model}")
    for _, program in chosen:
        if not shutil.which(program):
            parser.error(f"cannot find {program}; give its path, or leave it out with --only")

    checks, project = Checks(), changed_repository()
    for check, program in chosen:
        check(checks, program, arguments.model.resolve(), project)
    sys.exit(f"{checks.failed} checks failed" if checks.failed else 0)


if __name__ == "__main__":
    main()
