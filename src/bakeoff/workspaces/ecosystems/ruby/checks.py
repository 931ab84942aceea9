"""Finds a Ruby project's test command and linter."""

import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.base import StaticCheck
from bakeoff.workspaces.ecosystems.project_commands import without_comments
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

_TEST_TASK = re.compile(
    r"""TestTask\.(?:new|create)(?:\s*(?:$|do\b|\{)|[ (]+[:'"]?test\b(?!:\w))"""
    r"""|\btask[ (]+[:'"]?test\b(?!:\w)""",
    re.MULTILINE,
)
_TEST_FILES = ("test/**/*_test.rb", "test/**/test_*.rb", "test/**/spec_*.rb")
_LOAD_TESTS = (
    """ruby -Ilib -Itest -e 'Dir["./test/**/{*_test,test_*,spec_*}.rb"].each { require _1 }'"""
)


def test_command(project: ProjectFiles) -> str | None:
    """Return a command if there are tests. A Gemfile alone may only build the docs."""
    has_specs = project.has(["spec/**/*_spec.rb"])
    has_task = _TEST_TASK.search(without_comments(project.text("Rakefile")))
    if has_specs and not (has_task and "minitest" in project.text("spec/*helper.rb")):
        return f"{_bundler(project)}rspec"
    if not (has_specs or project.has(_TEST_FILES)):
        return None
    if project.has(["bin/rails"]):
        return f"{_bundler(project)}rails test"
    return _bundler(project) + ("rake test" if has_task else _LOAD_TESTS)


def static_checks(project: ProjectFiles) -> Iterator[StaticCheck]:
    gems = without_comments("\n".join(map(project.text, ("Gemfile*", "*.gemspec"))))
    for settings, gem, program in (
        (".standard.yml", "standard", "standardrb"),
        (".rubocop.yml", "rubocop", "rubocop"),
    ):
        if project.has([settings]):
            bundler = _bundler(project) if gem in gems else ""
            yield StaticCheck("lint", bundler + program, program)
            return


def _bundler(project: ProjectFiles) -> str:
    if not project.has(["Gemfile"]):
        return ""
    path = "env BUNDLE_PATH=vendor/bundle " if project.has(["vendor/bundle/ruby"]) else ""
    return f"{path}bundle exec "
