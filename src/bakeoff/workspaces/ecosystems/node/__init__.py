"""JavaScript and TypeScript: Node, its package managers and its test runners."""

import json
import os
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import product
from pathlib import Path

from bakeoff.core.files import MAX_SETTINGS_BYTES, in_home, read_untrusted
from bakeoff.storage.globs import expand
from bakeoff.workspaces.ecosystems.base import Ecosystem, Runner, StaticCheck
from bakeoff.workspaces.ecosystems.node import checks, versions
from bakeoff.workspaces.ecosystems.node.install import NodeInstaller
from bakeoff.workspaces.ecosystems.node.package_json import restore_test_settings
from bakeoff.workspaces.ecosystems.node.reporter import NodeReporter
from bakeoff.workspaces.ecosystems.node.syntax import JavaScriptSyntax
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.user_tools import (
    Folder,
    Mirrors,
    PinnedTool,
    read_settings,
    user_variables,
)

# Jest has no JUnit reporter, so this command writes one and prints its path. Mined tasks store and
# hash the command, so any edit makes Bakeoff mine their commits again.
_JEST_REPORTER = r"""echo '
const text = (it) => it.replace(/[^ -~]|[&<"]/gu, (c) => c < " " ? " " : `&#${c.codePointAt(0)};`);
const item = (file, name, status, said) =>
  `<testcase classname="${text(require("path").relative(".", file))}" name="${text(name)}">${
    { passed: "", failed: `<failure message="${text(said)}"/>` }[status] ?? "<skipped/>"
  }</testcase>`;
const items = ({ testFilePath: file, testResults: tests, failureMessage: said }) => tests.length
  ? tests.map((it) => item(file, it.fullName, it.status, it.failureMessages.join(" ")))
  : item(file, "loads", "failed", said || "");
module.exports = class {
  onRunComplete(_, { testResults }) {
    const report = `<testsuite>${testResults.flatMap(items).join("")}</testsuite>`;
    require("fs").writeFileSync(process.env.BAKEOFF_REPORT, report);
  }
}' >"$BAKEOFF_REPORT.cjs"; echo "$BAKEOFF_REPORT.cjs" """


def _restore_vite_config(before: str, after: str) -> str:
    """Put back the whole file if it mentions tests. It is code, so it cannot be merged."""
    return before if re.search(r"\btest\b", before + after) else after


class JavaScript(Ecosystem):
    name = "node"
    syntax = JavaScriptSyntax()
    manifests = ("package.json", "pnpm-workspace.yaml")
    installer = NodeInstaller()

    test_globs = (
        *("**/tests", "**/test", "**/__tests__", "**/__snapshots__", "**/__mocks__"),
        *("**/*.test.*", "**/*.spec.*"),
    )
    test_names = tuple(
        f"*.{kind}.{module}[jt]s{jsx}"
        for kind, module, jsx in product(("test", "spec"), ("", "[cm]"), ("", "x"))
    )
    package_manifest = "package.json"
    runners = (
        Runner(
            "vitest",
            "npx vitest run",
            '--reporter=junit --outputFile="$BAKEOFF_REPORT" {tests}',
            files=("package.json", "*/*/package.json"),
            file_arguments="{tests}",
        ),
        Runner(
            "jest",
            "npx jest",
            f'--reporters="$({_JEST_REPORTER})" --ci {{tests}}',
            files=("package.json",),
            file_arguments="{tests}",
        ),
        Runner(
            "node --test",
            "node --test",
            '--test-reporter=junit --test-reporter-destination="$BAKEOFF_REPORT" {tests}',
            files=("package.json",),
            file_arguments="{tests}",
        ),
    )
    reporters = (NodeReporter(),)
    missing_name_patterns = (
        r"(\w+)\)? is not (?:a function|a constructor|defined)",
        r"(?:export named|Named export|no exported member(?: named)?) '(\w+)'",
        r"Property '(\w+)' does not exist",
        r"(?:find module|resolve import|load url) ['\"]?(?:[^\s'\"]*/)?([\w-]+)",
    )
    runner_hooks = (
        *("**/jest.config.*", "**/jest.setup.*", "**/vitest.config.*", "**/vitest.setup.*"),
        *("**/vitest.workspace.*", "**/.mocharc*", "**/.npmrc"),
    )
    runner_settings = {
        "package.json": restore_test_settings,
        **{
            f"vite.config.{end}": _restore_vite_config
            for end in ("js", "mjs", "cjs", "ts", "mts", "cts")
        },
    }

    programs = ("node", "npm", "npx", "pnpm", "corepack", "yarn")
    toolchains = (
        Folder("NVM_DIR", ".nvm", "versions"),
        Folder("PNPM_HOME", ".local/share/pnpm", "global"),
    )
    env = {"npm_config_update_notifier": "false", "pnpm_config_verify_deps_before_run": "false"}
    offline_env = {
        "npm_config_offline": "true",
        "pnpm_config_manage_package_manager_versions": "false",
        # In capitals, because `pnpm run` empties the lower-case variable for nested scripts.
        "NPM_CONFIG_MANAGE_PACKAGE_MANAGER_VERSIONS": "false",
    }

    dependencies = ("**/node_modules",)
    installer_files = (
        *(".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".bin"),
    )
    relocated = ("*", "@*/*", ".bin/*", ".pnpm/node_modules/.bin/*")
    compiled = (".cache", ".vite")
    build_output = ("**/.next", "**/*.node")
    caches = ("**/.pnpm-store", "**/.eslintcache", "**/.turbo")
    downloads = (Folder("COREPACK_HOME", ".cache/node/corepack"),)
    installer_caches = (".npm/_cacache", ".cache/pnpm", ".local/share/pnpm/store")
    registry_command = ("npm", "config", "get", "registry", "--no-update-notifier", "--logs-max=0")

    def without_names(self, path: str, text: str, names: Collection[str]) -> str:
        """Remove the names from named imports. `require` fails only when a name is used."""

        def remove(statement: re.Match[str]) -> str:
            kept = (
                name for name in statement[2].split(",") if name.strip().split(" ")[0] not in names
            )
            return statement[1] + ",".join(kept)

        is_script = re.search(r"\.[cm]?[jt]sx?$", path)
        return re.sub(r"(?m)^(import [^{;\n]*\{)([^}]*)", remove, text) if is_script else text

    def find_test_command(self, project: ProjectFiles) -> str | None:
        """Prefer the project's own test script to the runner that it calls."""
        return checks.Package(project).test_command() or super().find_test_command(project)

    def find_static_checks(self, project: ProjectFiles) -> Iterable[StaticCheck]:
        return checks.Package(project).static_checks()

    def covers_subfolders(self, project: ProjectFiles) -> bool:
        return checks.Package(project).has_workspaces

    def read_mirrors(self) -> Mirrors:
        user_env = {name.lower(): value for name, value in os.environ.items()}
        text = read_settings(user_env.get("npm_config_userconfig") or in_home(".npmrc"))
        npmrc = dict(re.findall(r"(?m)^\s*(registry|cafile)\s*=\s*[\"']?([^\s\"']+)", text))
        env = user_variables(["COREPACK_NPM_REGISTRY"])
        if registry := user_env.get("npm_config_registry") or npmrc.get("registry"):
            env |= {"npm_config_registry": registry, "pnpm_config_registry": registry}
        certificate = user_env.get("npm_config_cafile") or npmrc.get("cafile", "")
        return Mirrors(env, {"npm_config_cafile": certificate})

    def pinned_tools(self, layout: Layout) -> Iterable[PinnedTool]:
        return versions.pinned_tools(layout)

    def installation_of(self, program: Path) -> Path | None:
        """Return the package that a program is part of, or the prefix that Node is installed in."""
        if "node_modules" in program.parts:
            package = program.parts.index("node_modules") + 1
            if "global" in program.parts[package - 2 : package]:  # Bun and Yarn hoist dependencies
                return Path(*program.parts[:package])
            is_scoped = program.parts[package].startswith("@")
            return Path(*program.parts[: package + 1 + is_scoped])
        prefix = program.parent.parent
        return prefix if (prefix / "include/node").is_dir() else None

    def published_copies(self, project: ProjectFiles, folders: Sequence[Path]) -> list[Path]:
        try:
            manifest = read_untrusted(project.root, "package.json", MAX_SETTINGS_BYTES)
            name = re.sub(r"[^\w@/-]", "?", json.loads(manifest or b"")["name"]).strip("/")
        except (ValueError, TypeError, KeyError):
            return []
        globs = (f"./{name}/package.json", f".pnpm/{name.replace('/', '+')}@*")
        copies = (
            folder / path for folder in folders for glob in globs for path in expand(folder, glob)
        )
        return [path for path in copies if not path.parent.is_symlink()]
