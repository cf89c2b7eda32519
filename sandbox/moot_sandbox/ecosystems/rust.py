"""Rust: Cargo, Clippy and rustup."""

# ruff: noqa: SIM905 (a list of words reads better than a word a line)

import re
from collections.abc import Iterator, Sequence

from moot_sandbox.check_records import CheckSpec, SingleTests
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Files
from moot_sandbox.ecosystems.tables import Layout, ManagedFolder, OutputPatterns, Toolchain
from moot_sandbox.syntax.parsing import descendants, parse, rows_of

_CLIPPY_CONFIG = ("clippy.toml", ".clippy.toml")
_MARKS_A_TEST = re.compile(rb"#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?test\b)")
_TEST_FUNCTION = re.compile(
    rb"^[ \t]*#\[(?:\w+::)?test\b.*?\]\s*(?:#\[.*\]\s*)*(?:pub )?(?:async )?fn (\w+)", re.M
)
_CONTAINERS = ("source_file", "mod_item", "declaration_list")
_BEFORE_AN_ITEM = ("attribute_item", "line_comment", "block_comment")


class Rust(Ecosystem):
    layout = Layout(
        manifests=["Cargo.toml"],
        tests=[r"(^|/)tests?\.rs$"],
        inline_tests=[".rs"],
        silencers=[r"#!?\[(?:allow|expect)\([^]]*\)\]"],
        check_config=_CLIPPY_CONFIG,
        check_sections={
            "Cargo.toml": """
                test lints lib.test lib.doctest lib.harness package.autotests workspace.members
            """.split()
        },
        runner_overrides=[r"(^|/)\.cargo/"],
        built_from=["*.rs", "Cargo.toml"],
        build_folders=["target"],
        dependency_files=["Cargo.lock", "Cargo.toml"],
    )
    messages = OutputPatterns(
        cannot_start=[
            r"error: (no such command|no matching package named|failed to download).*",
            r"error: (rustup could not choose|'cargo-\w+' is not installed).*",
        ],
        test_locations=[r"\S+\.rs - "],
    )
    toolchain = Toolchain(
        programs=["cargo"],
        folders=[
            ManagedFolder("RUSTUP_HOME", ".rustup", ["settings.toml", "toolchains", "update-hashes"]),
            ManagedFolder("CARGO_HOME", ".cargo", ["bin", "registry", "git/checkouts"]),
        ],
        variables=["RUSTUP_TOOLCHAIN"],
    )

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        if "Cargo.toml" not in files:
            return
        command = "cargo test --offline --workspace --no-fail-fast"
        yield CheckSpec(name="cargo test", kind="test", command=command)
        if any(path in files for path in _CLIPPY_CONFIG) or b"lints.clippy" in files["Cargo.toml"]:
            command = "cargo clippy --offline --workspace --message-format short"
            yield CheckSpec(name="cargo clippy", kind="lint", command=command)

    def inline_test_rows(self, path: str, source: bytes) -> Iterator[int]:
        """These are the items that only a test build has, and the examples in doc comments."""
        root = parse(path, source) if path.endswith(".rs") else None
        if root is None:
            return
        for node in descendants(root, lambda each: each.type in _CONTAINERS):
            if node.type == "attribute_item" and _MARKS_A_TEST.match(node.text or b""):
                first = last = node
                while (before := first.prev_sibling) and before.type == "attribute_item":
                    first = before
                while last.type in _BEFORE_AN_ITEM and last.next_sibling:
                    last = last.next_sibling
                yield from range(rows_of(first).start, rows_of(last).stop)
        in_example = False
        for row, line in enumerate(source.split(b"\n")):
            is_doc = line.lstrip().startswith((b"///", b"//!"))
            is_fence = is_doc and line.lstrip()[3:].lstrip().startswith(b"```")
            if is_doc and (in_example or is_fence):
                yield row
            in_example = is_doc and in_example != is_fence

    def declared_tests(self, path: str, source: bytes) -> Iterator[str]:
        if path.endswith(".rs"):
            yield from (name.decode() for name in _TEST_FUNCTION.findall(source))

    def select_named_tests(self, spec: CheckSpec, tests: Sequence[str]) -> str | None:
        """Doctests, whose names have spaces, cannot be selected."""
        is_plain = re.search(r"\bcargo test( [^;&|<>#\n]*)?$", spec.command) and " -- " not in spec.command
        if not is_plain or not all(re.fullmatch(r"[\w:]+", name) for name in tests):
            return None
        return f"{spec.command} -- --exact {' '.join(tests)}"

    def read_tests(self, output: str, command: str) -> Iterator[SingleTests]:
        if not re.search(r"^test result: ", output, re.M):
            return
        if lines := re.findall(r"^test (.+) \.\.\. (ok|FAILED)$", output, re.M):
            yield SingleTests.of([(re.sub(r" \(line \d+\)", "", name), word == "ok") for name, word in lines])
        else:  # --quiet
            totals = re.findall(r"^test result: \w+\. (\d+) passed", output, re.M)
            failed = re.findall(r"^---- (.+) stdout ----$", output, re.M)
            yield SingleTests(failed=failed, unnamed_passes=sum(map(int, totals)))
