"""Finds how to build and run the tests of a CMake or Meson project."""

import re

from bakeoff.workspaces.ecosystems.project_commands import ProjectCommands, without_comments
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

CMAKE_BUILD, MESON_BUILD = "cmake-build-tests", "meson-build-tests"
_ENABLES_TESTS = re.compile(r"(?i)\b(enable_testing\s*\(|include\s*\(\s*CTest\s*\))")
_CMAKE_OPTION = re.compile(r'(?i)\b(?:cmake_dependent_)?option\s*\(\s*(\w+)\s+"[^"]*"\s*([^\s)]*)')
_MESON_OPTION = re.compile(r"(?s)\boption\s*\(\s*'([\w-]+)'(.*?)(?=\boption\s*\(|\Z)")
_TURNS_TESTS_ON = re.compile(r"(?i)(?:^|[_-]|build|unit)test(?:s|ing)?$")
_SPECIAL_BUILD = re.compile(
    r"(?i)(?:^|[_-])(?:no|disable|skip|without|system|external|download|fetch|install|fuzz\w*"
    r"|bench\w*|perf\w*|cuda|gpu|integration|network|online|slow|long|valgrind|sanitiz\w+|[amtu]b?san"
    r"|coverage|werror|docs?|examples?)(?:$|[_-])"
)
_TRUE = ("ON", "TRUE", "YES", "1")


def cmake_command(options: str = "", tests_folder: str = "") -> str:
    return (
        f"cmake -S . -B {CMAKE_BUILD}{options} && cmake --build {CMAKE_BUILD} --parallel 4 && "
        f"ctest --test-dir {CMAKE_BUILD}{tests_folder} --output-on-failure --no-tests=error"
    )


def test_command(project: ProjectFiles) -> str | None:
    """Return a command if the project declares tests. Many use these tools only to build."""
    return _cmake_tests(project) or _meson_tests(project)


def _cmake_tests(project: ProjectFiles) -> str | None:
    top = without_comments(project.text("CMakeLists.txt"))
    if not top or (project.above and not re.search(r"(?i)\bproject\s*\(", top)):
        return None
    scripts = top + without_comments(project.text("cmake/*.cmake"))
    options = "".join(f" -D{name}=ON" for name in _cmake_options(project, scripts))
    if _ENABLES_TESTS.search(scripts):
        return cmake_command(options)
    for folder in re.findall(r"(?i)add_subdirectory\s*\(\s*(\w*test\w*)\s*\)", top):
        if _ENABLES_TESTS.search(without_comments(project.text(f"{folder}/CMakeLists.txt"))):
            return cmake_command(options, f"/{folder}")
    return None


def _cmake_options(project: ProjectFiles, scripts: str) -> list[str]:
    """Return the options to turn on: those of the tests, and those that most CI builds turn on."""
    defaults = dict(_CMAKE_OPTION.findall(scripts))
    lines = ProjectCommands.of(project).text.splitlines()
    builds = [dict(re.findall(r"-D ?(\w+)(?::BOOL)?=(\S*?)['\"]?(?!\S)", line)) for line in lines]
    builds = [build for build in builds if build.keys() & defaults.keys()]

    def is_usual_in_ci(name: str) -> bool:
        values = [build[name].upper() in _TRUE for build in builds if name in build]
        return all(values) and 2 * len(values) > len(builds)

    return [
        name
        for name, default in defaults.items()
        if default.upper() not in _TRUE and not _SPECIAL_BUILD.search(name)
        if _TURNS_TESTS_ON.search(name) or is_usual_in_ci(name)
    ]


def _meson_tests(project: ProjectFiles) -> str | None:
    if not re.search(r"\bproject\s*\(", project.text("meson.build")):
        return None
    scripts = "\n".join(project.text(f"{'*/' * depth}meson.build") for depth in range(4))
    if not re.search(r"(?m)^\s*test\s*\(", scripts):
        return None
    declared = project.text("meson.options") + project.text("meson_options.txt")
    options = "".join(
        f" -D{name}={'enabled' if off[1] == 'disabled' else 'true'}"
        for name, fields in _MESON_OPTION.findall(without_comments(declared))
        if _TURNS_TESTS_ON.search(name) and not _SPECIAL_BUILD.search(name)
        if (off := re.search(r"value\s*:\s*'?(false|disabled)", fields))
    )
    return (
        f"meson setup {MESON_BUILD} --wrap-mode=nodownload{options} && "
        f"meson test -C {MESON_BUILD} --print-errorlogs"
    )
