"""Ruby: Bundler, RSpec and minitest."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from bakeoff.storage import matches
from bakeoff.storage.globs import escape
from bakeoff.workspaces.ecosystems.base import Ecosystem, StaticCheck
from bakeoff.workspaces.ecosystems.build_scripts import Statement, restore_statements
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.ruby import checks
from bakeoff.workspaces.ecosystems.ruby.install import BundlerInstaller
from bakeoff.workspaces.ecosystems.ruby.minitest_reporter import MinitestReporter
from bakeoff.workspaces.ecosystems.ruby.rspec_reporter import RSpecReporter
from bakeoff.workspaces.ecosystems.ruby.syntax import RubySyntax
from bakeoff.workspaces.ecosystems.user_tools import Folder

_GEMSPEC = re.compile(r"([\w-]+)\.gemspec")
_RAKE_STATEMENT = re.compile(
    r"(?P<task>^(?P<indent>[ \t]*)RSpec::Core::RakeTask\.new\b"
    r"(?:.*\bdo\b.*\n(?:.*\n)*?(?P=indent)end\b|.*\{[^}]*\})?.*\n?"
    r"|^.*\bSPEC(?:_OPTS)?\b.*\n?)|.*\n|.+",
    re.MULTILINE,
)


def _restore_rakefile(before: str, after: str) -> str:
    """Put back the RSpec tasks, and keep all other edits."""
    old, new = (
        [Statement(match[0], bool(match["task"])) for match in _RAKE_STATEMENT.finditer(text)]
        for text in (before, after)
    )
    return after and restore_statements(old, new)


class Ruby(Ecosystem):
    name = "ruby"
    syntax = RubySyntax()
    manifests = ("Gemfile", "*.gemspec", ".rspec", "Rakefile")
    installer = BundlerInstaller()

    test_globs = ("**/spec/**/*_spec.rb",)
    test_names = ("*_spec.rb",)
    package_manifest = "Gemfile"
    reporters = (RSpecReporter(), MinitestReporter())
    missing_name_patterns = (
        r"(?:undefined (?:local variable or )?method|private method) [`'](\w+)",
        r"(?:uninitialized constant|cannot load such file --) (\S+)",
    )
    runner_hooks = (
        *("**/.rspec", "**/.rspec-local", "**/.rspec_parallel", "**/bin/rspec"),
        *("**/spec_helper.rb", "**/rails_helper.rb", "**/spec/support/**/*.rb"),
    )
    # RSpec puts `lib` and `spec` first on the load path.
    runner_shadows = tuple(
        f"**/{folder}/rspec/{library}.rb"
        for folder in ("lib", "spec")
        for library in ("core", "expectations", "matchers", "mocks", "support")
    )
    runner_settings = {"Rakefile": _restore_rakefile}

    programs = ("ruby", "bundle", "rspec", "rake")
    toolchains = (Folder("RBENV_ROOT", ".rbenv", "versions"),)
    installation_variables = ("GEM_HOME", "GEM_PATH")
    downloads = (Folder("", ".gem", "ruby"), Folder("", ".local/share/gem", "ruby"))

    dependencies = ("**/vendor/bundle",)

    def find_test_command(self, project: ProjectFiles) -> str | None:
        return checks.test_command(project)

    def find_static_checks(self, project: ProjectFiles) -> Iterable[StaticCheck]:
        return checks.static_checks(project)

    def is_test_file(self, path: str) -> bool:
        """Return whether a file is a spec. Source files such as `lib/api_spec.rb` are not."""
        return super().is_test_file(path) and matches(path, self.test_globs)

    def test_folders(self, paths: Collection[str]) -> list[str]:
        """Return the `spec` folders, which also hold helpers, factories and fixtures."""
        specs = (re.match(r"((?:.*?/)??spec)/.*_spec\.rb\Z", path) for path in paths)
        return sorted({escape(spec[1]) for spec in specs if spec})

    def own_releases(self, layout: Layout) -> Iterable[str]:
        gems = filter(None, map(_GEMSPEC.fullmatch, layout.start.tree))
        return [
            f"{folder.default}/ruby/*/*/{gem[1]}-[0-9]*"
            for gem in gems
            for folder in self.downloads
        ]

    def installation_of(self, program: Path) -> Path | None:
        prefix = program.parent.parent
        return prefix if program.name == "ruby" and (prefix / "lib/ruby").is_dir() else None
