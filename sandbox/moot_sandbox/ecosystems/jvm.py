"""JVM languages: Maven and Gradle, offline from the user's caches. Their results are JUnit XML files."""

# ruff: noqa: PTH112, SIM905 (os.path does not raise on an unreadable folder; words read better in a row)

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from moot_sandbox.check_records import CheckSpec
from moot_sandbox.confinement.host import home_folder, read_only
from moot_sandbox.confinement.policy import Grant, Mount
from moot_sandbox.ecosystems.base import Ecosystem
from moot_sandbox.ecosystems.project import Files, Project
from moot_sandbox.ecosystems.tables import COMMAND_START, Layout, OutputPatterns, Toolchain

_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
# Where a wrapper says which version it wants, where it unpacks that, and the variable that leads to it.
_WRAPPERS = {
    "mvn": (".mvn/wrapper/maven-wrapper.properties", "MAVEN_USER_HOME", ".m2", "MOOT_MVNW"),
    "gradle": ("gradle/wrapper/gradle-wrapper.properties", "GRADLE_USER_HOME", ".gradle", "MOOT_GRADLEW"),
}
_PROGRAM = re.compile(rf"({COMMAND_START})((?:[^\s=;&|]*/)?(mvn|gradle)(w?))(?=[\s;&|)]|$)")
_LOCAL_REPOSITORY_SETTINGS = ("enhancedLocalRepository", "lrm.enhanced")  # in Maven 3, and in Maven 4
_OFFLINE = {"mvn": "--offline", "gradle": "--offline --no-daemon"}


class Jvm(Ecosystem):
    layout = Layout(
        manifests=["pom.xml", *_GRADLE_FILES],
        tests=[r"(^|/)src/\w*Test\w*/"],
        silencers=[r"@Suppress(?:Warnings|FBWarnings)?\([^)]*\)", r"//\s*(?:NOPMD|NOSONAR|CHECKSTYLE:OFF).*"],
        check_config="""
            pom.xml *.gradle *.gradle.kts gradle.properties mvnw gradlew maven.config jvm.config
            extensions.xml junit-platform.properties testng.xml checkstyle*.xml
        """.split(),
        runner_overrides=[r"^(buildSrc|\.mvn)/", r"META-INF/services/org\.junit\."],
        dependency_files=["pom.xml", "*.gradle", "*.gradle.kts", "libs.versions.toml", "gradle.lockfile"],
        caches=[".gradle"],
    )
    messages = OutputPatterns(
        cannot_start=[
            r"\[ERROR\] .*(in offline mode|Unknown lifecycle phase).*",
            r".*No cached version.* available for offline mode.*",
            r".*JAVA_HOME.* (is not set|is not defined|is set to an invalid).*",
        ]
    )
    toolchain = Toolchain(programs=["java", "mvn", "gradle"], variables=["JAVA_HOME"])

    def detect_checks(self, files: Files) -> Iterator[CheckSpec]:
        if "pom.xml" in files:
            program = "./mvnw" if "mvnw" in files else "mvn"
            yield CheckSpec(
                name="mvn test", kind="test", command=f"{program} --batch-mode --fail-at-end test"
            )
        elif any(path in files for path in _GRADLE_FILES):
            program = "./gradlew" if "gradlew" in files else "gradle"
            yield CheckSpec(name="gradle test", kind="test", command=f"{program} --continue test")

    def offline_command(self, command: str) -> str:
        def offline(found: re.Match[str]) -> str:
            before, program, tool, is_wrapper = found.groups()
            if is_wrapper:  # It would download the tool, so the copy that it unpacked earlier is preferred.
                program = f'"${{{_WRAPPERS[tool][3]}:-{program}}}"'
            return f"{before}{program} {_OFFLINE[tool]}"

        return _PROGRAM.sub(offline, command)

    def check_variables(self, report: Path) -> Mapping[str, str]:
        """Java takes its home from the user database, and not from HOME."""
        return {"MAVEN_ARGS": "--offline", "GRADLE_USER_HOME": str(report.with_name("gradle"))}

    def installed_with(self, program: Path) -> Sequence[Path]:
        prefix = program.parent.parent
        is_jdk = program.name == "java" and os.path.isdir(prefix / "conf/security")
        is_maven = program.name == "mvn" and any(prefix.glob("boot/plexus-classworlds*"))
        return [prefix] if is_jdk or is_maven else []

    def grant(self, project: Project, shown: Sequence[Mount]) -> Grant:
        if not any(
            any(project.root.glob(f"{depth}{name}")) for name in self.layout.manifests for depth in ("", "*/")
        ):
            return Grant()
        environ, home = project.environ, home_folder(project.environ)
        folders, env = [Path(environ["JAVA_HOME"])] if environ.get("JAVA_HOME") else [], {}
        for tool, (settings, variable, usual, leads_to_it) in _WRAPPERS.items():
            if program := _unpacked(
                project.root / settings, Path(environ.get(variable) or home / usual), tool
            ):
                folders.append(program.parent.parent)
                env[leads_to_it] = str(program)
        caches = Path(environ.get("GRADLE_USER_HOME") or home / ".gradle") / "caches"
        if os.path.isdir(caches / "modules-2"):
            folders.append(caches / "modules-2")
            env["GRADLE_RO_DEP_CACHE"] = str(caches)
        # The user's settings may hold a password, so they are hidden. Maven must then ignore which mirror
        # each cached file came from.
        repository = _maven_repository(home)
        tracking = " ".join(f"-Daether.{name}.trackingFilename=none" for name in _LOCAL_REPOSITORY_SETTINGS)
        env["MAVEN_OPTS"] = f"-Dmaven.repo.local={shlex.quote(str(repository))} {tracking}"
        return Grant((*read_only(folders), Mount(repository, "overlay")), env)


def _unpacked(settings: Path, home: Path, tool: str) -> Path | None:
    with suppress(OSError):
        if wanted := re.search(
            r"distributionUrl=.*/([\w.-]+?)(-bin|-all)?\.zip", settings.read_text(errors="replace")
        ):
            return next(iter(sorted(home.glob(f"wrapper/dists/{wanted[1]}*/**/bin/{tool}"))), None)
    return None


def _maven_repository(home: Path) -> Path:
    with suppress(OSError):
        settings = re.sub(r"(?s)<!--.*?-->", "", (home / ".m2/settings.xml").read_text(errors="replace"))
        if named := re.search(r"<localRepository>\s*(.+?)\s*<", settings):
            return Path(named[1].replace("${user.home}", str(home)))
    return home / ".m2/repository"
