"""C and C++: CMake, CTest and Meson."""

from pathlib import Path

from bakeoff.workspaces.ecosystems.base import Ecosystem
from bakeoff.workspaces.ecosystems.c import checks
from bakeoff.workspaces.ecosystems.c.cmake_settings import (
    CMakeLists,
    restore_cmake_lists,
    restore_presets,
)
from bakeoff.workspaces.ecosystems.c.ctest_reporter import CTestReporter
from bakeoff.workspaces.ecosystems.c.syntax import CSyntax
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles
from bakeoff.workspaces.ecosystems.user_tools import Folder


class CMake(Ecosystem):
    name = "c"
    syntax = CSyntax()
    manifests = ("CMakeLists.txt", "meson.build")

    test_command = checks.cmake_command()
    test_globs = ("**/tests", "**/test")
    mixed_files = (CMakeLists(),)
    reporters = (CTestReporter(),)
    missing_name_patterns = (
        r"(?:undefined reference to|implicit declaration of function|undeclared identifier) .(\w+)",
        r"(\w+). (?:undeclared|was not declared)",
    )
    runner_hooks = (
        *("**/CTestCustom.*", "**/CTestConfig.cmake", "**/CTestTestfile.cmake"),
        *("**/DartConfiguration.tcl", "**/CMakeCache.txt", "**/CMakeUserPresets.json"),
    )
    runner_shadows = ("**/CTest.cmake",)
    runner_settings = {"CMakeLists.txt": restore_cmake_lists, "CMakePresets.json": restore_presets}

    programs = ("cmake", "ctest", "ninja")

    build_caches = (Folder("CCACHE_DIR", ".cache/ccache"), Folder("", ".ccache"))
    build_output = ("**/cmake-build-*",)
    caches = (
        f"**/{checks.CMAKE_BUILD}",
        f"**/{checks.MESON_BUILD}",
        "**/CMakeFiles",
        "**/CMakeCache.txt",
    )

    def find_test_command(self, project: ProjectFiles) -> str | None:
        return checks.test_command(project)

    def is_test_file(self, path: str) -> bool:
        """Return False: CTest takes no files, and CMake fails if a listed source is removed."""
        return False

    def installation_of(self, program: Path) -> Path | None:
        prefix = program.parent.parent
        is_cmake = program.name in ("cmake", "ctest") and any(prefix.glob("share/cmake*/Modules"))
        return prefix if is_cmake else None
