"""Reads the commands that a project runs in its Makefile, scripts, hooks and CI files."""

import re
import shlex
from dataclasses import dataclass

from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

_FILES = (
    *("[Mm]akefile", "GNUmakefile", "[Jj]ustfile", "Taskfile.y*ml", "tox.ini", "noxfile.py"),
    *("scripts/*.sh", "scripts/lint", "scripts/check", "script/lint", "script/cibuild", "ci/*.sh"),
    *(".pre-commit-config.y*ml", "lefthook.y*ml", ".husky/pre-*"),
    *(".github/workflows/*.y*ml", ".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml"),
    *("azure-pipelines.yml", "Jenkinsfile"),
)
_COMMENT = re.compile(r"(?m)(?:^|\s)#.*")
WATCH_FLAG = re.compile(r"\s--watch(?:All)?(?:=true)?(?!\S)")
REWRITE_FLAG = re.compile(
    r"\s(?:--(?:fix(?:-dry-run)?|write|apply(?:-unsafe)?|unsafe|in-place|auto-?correct(?:-all)?"
    r"|update(?:Snapshot|-snapshots)?)(?:=true)?)(?!\S)"
)
_REWRITES = re.compile(
    r"\b(?:prettier|gofmt|gofumpt|goimports|shfmt)\b.* -\w*w\b|\b(?:clang-format|sed)\b.* -i\b"
    r"|\brubocop\b.* -[aA]\b|\b(?:jest|vitest)\b.* -u\b|\bgo (?:fmt|generate|mod tidy)\b"
    r"|\b(?:black|isort|ruff format|cargo fmt)\b(?!.*--(?:check|diff))|\bpre-commit run\b"
)
_WATCHES = re.compile(r"\b(?:nodemon|watchexec|entr|vitest (?:watch|dev))\b|\b(?:tsc|mocha) .*-w\b")
_DOWNLOADS = re.compile(
    r"\b(?:curl|wget|docker|docker-compose|uvx|pipx|dlx|go get|go run \S+@|npm (?:ci|audit))\b"
    r"|\b(?:pip3?|npm|pnpm|yarn|bun|go|cargo|gem|bundle|poetry|apt-get|brew) install\b"
)


def is_fit_for_a_check(command: str) -> bool:
    """Return False if a command is known to rewrite files, to watch them or to download."""
    signs = (WATCH_FLAG, REWRITE_FLAG, _REWRITES, _WATCHES, _DOWNLOADS)
    return not any(sign.search(command) for sign in signs)


def without_comments(text: str) -> str:
    """Remove `#` comments, and join the lines that end in a backslash."""
    return re.sub(r"\\\n\s*", " ", _COMMENT.sub("", text))


@dataclass(frozen=True)
class ProjectCommands:
    """The text of the build, hook and CI files in a project and at the top of its repository."""

    project: ProjectFiles
    text: str

    @classmethod
    def of(cls, project: ProjectFiles) -> "ProjectCommands":
        folders = (project, *project.above[-1:])
        texts = (folder.text(glob) for folder in folders for glob in _FILES)
        return cls(project, without_comments("\n".join(texts)))

    def mention(self, pattern: str) -> bool:
        """Return whether a regular expression matches whole words."""
        return bool(re.search(rf"(?<![\w-])(?:{pattern})(?![\w-])", self.text))

    def arguments_of(self, program: str) -> list[list[str]]:
        """Return the arguments of each call of a program, except those that hold a variable."""
        calls = re.finditer(rf"(?m)(?<![\w-]){re.escape(program)}((?: [^\n;&|>]*)?)", self.text)
        return [call[1].split() for call in calls if re.fullmatch(r"[\w ./:=,-]*", call[1])]

    def paths_given_to(self, program: str, default: str = ".") -> str:
        """Return the project's folders and files that a program is called on, as shell words."""
        for words in self.arguments_of(program):
            paths = [
                word
                for word in words
                if (path := self.project.root / word).is_dir()
                or (path.suffix == ".py" and path.is_file())
                if not word.startswith(("/", ".."))
            ]
            if paths:
                return shlex.join(paths)
        return default
