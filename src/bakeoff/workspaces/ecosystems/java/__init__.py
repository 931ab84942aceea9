"""Java and the other languages of the JVM: Maven and Gradle."""

import re
from collections.abc import Iterable
from pathlib import Path

from bakeoff.storage import matches
from bakeoff.workspaces.ecosystems.base import Ecosystem, StaticCheck
from bakeoff.workspaces.ecosystems.java import checks
from bakeoff.workspaces.ecosystems.java.gradle_settings import restore_gradle_script
from bakeoff.workspaces.ecosystems.java.install import JavaInstaller
from bakeoff.workspaces.ecosystems.java.maven_settings import restore_pom
from bakeoff.workspaces.ecosystems.java.reporters import GradleReporter, MavenReporter
from bakeoff.workspaces.ecosystems.java.syntax import JavaSyntax
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.user_tools import Folder, PinnedTool

_SDKMAN = Folder("SDKMAN_DIR", ".sdkman", "candidates")


class Java(Ecosystem):
    name = "java"
    syntax = JavaSyntax()
    manifests = ("pom.xml", *checks.GRADLE_SCRIPTS)
    installer = JavaInstaller()

    test_globs = ("**/test",)
    test_names = tuple(
        f"{name}.{end}"
        for name in ("Test*", "*Test", "*Tests", "*TestCase", "*IT", "*Spec")
        for end in ("java", "kt", "groovy", "scala")
    )
    reporters = (MavenReporter(), GradleReporter())
    missing_name_patterns = (
        r"symbol:\s+(?:method|class|variable) (\w+)",
        r"package ([\w.]+) does not exist",
    )
    runner_hooks = (
        *("**/.mvn", "**/mvnw", "**/gradlew", "**/gradle/wrapper", "**/testng.xml"),
        *("**/junit-platform.properties", "**/META-INF/services/org.junit.*"),
        "**/META-INF/services/org.testng.*",
    )
    # A project's own classes come before those of its dependencies.
    runner_shadows = (
        *("**/org/junit/Assert.*", "**/org/junit/jupiter/api/Assertions.*"),
        *("**/junit/framework/Assert.*", "**/org/testng/Assert.*"),
    )
    runner_settings = {
        "pom.xml": restore_pom,
        **dict.fromkeys(checks.GRADLE_SCRIPTS, restore_gradle_script),
    }

    programs = ("java", "javac", "mvn", "gradle")
    toolchains = (_SDKMAN,)
    installation_variables = ("JAVA_HOME",)
    offline_env = {"MAVEN_ARGS": "--offline"}

    build_output = ("**/*.class",)
    caches = ("**/.gradle", "**/surefire-reports", "**/maven-status")
    downloads = (
        Folder("", ".m2", "repository"),
        Folder("", ".m2", "wrapper"),
        Folder("GRADLE_USER_HOME", ".gradle", "caches/modules-2"),
        Folder("GRADLE_USER_HOME", ".gradle", "wrapper"),
        Folder("GRADLE_USER_HOME", ".gradle", "jdks"),
    )
    build_caches = (Folder("GRADLE_USER_HOME", ".gradle", "caches/build-cache-1"),)

    def find_test_command(self, project: ProjectFiles) -> str | None:
        return checks.test_command(project)

    def find_static_checks(self, project: ProjectFiles) -> Iterable[StaticCheck]:
        return checks.static_checks(project)

    def is_test_file(self, path: str) -> bool:
        return super().is_test_file(path) and matches(path, ["**/src/test"])

    def home_variables(self, home: Path) -> dict[str, str]:
        """Point the tools at the sandbox's home: Java takes its own from the user database."""
        return {"MAVEN_OPTS": f"-Duser.home={home}", "GRADLE_USER_HOME": f"{home}/.gradle"}

    def pinned_tools(self, layout: Layout) -> Iterable[PinnedTool]:
        """Yield what `sdk env` would select."""
        pins = re.findall(r"(?m)^\s*(\w+)\s*=\s*(\w[\w.+-]*)", layout.text(".sdkmanrc"))
        for tool, version in pins if pins and _SDKMAN.path.is_dir() else ():
            if (home := _SDKMAN.path / tool / version).is_dir():
                yield PinnedTool(
                    home / "bin", (home.resolve(),), {f"{tool.upper()}_HOME": str(home)}
                )
            else:
                yield PinnedTool.missing(".sdkmanrc", tool, version, "sdk env install")

    def own_releases(self, layout: Layout) -> Iterable[str]:
        """Yield the project's artifacts, such as those that `mvn install` left."""
        for path in (path for path in layout.start.tree if path.split("/")[-1] == "pom.xml"):
            pom = layout.text(path)
            own = re.sub(r"(?s)<parent>.*?</parent>|<(?:dependenc|build).*", "", pom)
            group = re.search(r"<groupId>([\w.-]+)<", own + pom)  # or else the parent's
            if group and (artifact := re.search(r"<artifactId>(\w[\w.-]*)<", own)):
                yield f".m2/repository/{group[1].replace('.', '/').strip('/')}/{artifact[1]}"
        settings = layout.text("settings.gradle") + layout.text("settings.gradle.kts")
        for name in re.findall(r"""rootProject\.name\s*=\s*["'](\w[\w.-]*)""", settings):
            yield f".gradle/caches/modules-2/files-2.1/*/{name}"

    def installation_of(self, program: Path) -> Path | None:
        prefix = program.parent.parent
        marks = {"java": "release", "javac": "release", "mvn": "boot", "gradle": "lib/plugins"}
        return prefix if program.name in marks and (prefix / marks[program.name]).exists() else None
