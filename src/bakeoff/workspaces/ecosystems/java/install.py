"""Downloads the libraries that a candidate adds, with Maven or Gradle."""

import os
import re
import shlex
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bakeoff.workspaces.ecosystems.installer import Install, Installer, ManifestChanges, beside

# Java ignores the proxy variables. Without a proxy, the port is empty and nothing is set.
_THROUGH_PROXY = (
    'port=${https_proxy##*:}; export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS ${port:+'
    "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=$port -Dhttp.nonProxyHosts= "
    "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=$port "
    '-Daether.connector.http.useSystemProperties=true}"; '
)
_MAVEN_ARGUMENTS = "--batch-mode --quiet -Dmaven.main.skip -Dmaven.test.skip test-compile"
"""Resolves what the tests need, and compiles nothing."""
_GRADLE_TASK = """\
allprojects { project ->
  project.task("bakeoffResolve").doLast {
    project.configurations.findAll { it.canBeResolved && it.name.endsWith("Classpath") }.each {
      it.incoming.artifactView { componentFilter { !it.hasProperty("projectPath") } }.files.files
    }
  }
}"""
_GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_GRADLE_FILES = ("*.gradle", "*.gradle.kts", "*.versions.toml", "gradle.lockfile")


class JavaInstaller(Installer):
    offline_messages = (") in offline mode", "available for offline mode")

    def find_installs(self, changes: ManifestChanges) -> Iterator[Install]:
        poms = (_top_pom(changes, path) for path in changes.changed("pom.xml"))
        for manifest in dict.fromkeys(poms):
            maven = "./mvnw" if beside(manifest, "mvnw") in changes.after else "mvn"
            command = f"{_THROUGH_PROXY}{maven} {_MAVEN_ARGUMENTS}"
            yield Install("Maven's download", command, manifest)
        roots = (
            changes.nearest(path, _GRADLE_SETTINGS)
            or changes.nearest(path, ("build.gradle", "build.gradle.kts"))
            for path in changes.changed(*_GRADLE_FILES)
        )
        for manifest in dict.fromkeys(filter(None, roots)):
            gradle = "./gradlew" if beside(manifest, "gradlew") in changes.after else "gradle"
            command = (
                f'{_THROUGH_PROXY}echo {shlex.quote(_GRADLE_TASK)} >"$HOME/resolve.gradle" && '
                f'{gradle} --no-daemon --quiet --init-script "$HOME/resolve.gradle" bakeoffResolve'
            )
            yield Install("Gradle's download", command, manifest)

    def default_registries(self) -> list[str]:
        """Return the repository in Maven's built-in parent POM, which Gradle projects use too."""
        if not (maven := shutil.which("mvn")):
            return []
        for jar in Path(maven).resolve().parent.parent.glob("lib/maven-model-builder*.jar"):
            with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
                pom = archive.read("org/apache/maven/model/pom-4.0.0.xml").decode()
                return re.findall(r"<url>(https://[^<]+)</url>", pom)
        return []


def _top_pom(changes: ManifestChanges, path: str) -> str:
    """Return the outermost pom.xml above a module's, from which its siblings can be resolved."""
    places = (os.path.normpath(folder / "pom.xml") for folder in reversed(Path(path).parents))
    return next(place for place in places if place in changes.after)
