"""What a package needs to add an agent, a sandbox, an ecosystem or a task format.

docs/plugins.md shows how to write each kind.
"""

from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import Capabilities, Completed, Mount, Policy, SandboxExtras
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import Agent, Attempt, Sandbox
from bakeoff.core.task import Environment, Task, Verifier
from bakeoff.core.testrun import TestId, TestOutcome, TestResult
from bakeoff.sandbox.backend import BaseBackend
from bakeoff.sandbox.launch import Launch, start_supervised
from bakeoff.sandbox.processes import Processes
from bakeoff.tasks.folder import TaskFolder
from bakeoff.workspaces.ecosystems.base import Ecosystem, Runner, StaticCheck, WarmUp
from bakeoff.workspaces.ecosystems.installer import Install, Installer, ManifestChanges
from bakeoff.workspaces.ecosystems.mixed_files import MixedFiles
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.reporter import Reporter, RunnerOutput
from bakeoff.workspaces.ecosystems.syntax import Syntax
from bakeoff.workspaces.ecosystems.user_tools import Folder, Mirrors, PinnedTool

__all__ = [
    "Agent",
    "Attempt",
    "BaseBackend",
    "Capabilities",
    "Completed",
    "Ecosystem",
    "Environment",
    "ExitStatus",
    "Folder",
    "Install",
    "Installer",
    "Launch",
    "Layout",
    "ManifestChanges",
    "Mirrors",
    "MixedFiles",
    "Mount",
    "PinnedTool",
    "Policy",
    "Processes",
    "ProjectFiles",
    "Reporter",
    "Runner",
    "RunnerOutput",
    "Sandbox",
    "SandboxExtras",
    "StaticCheck",
    "Stop",
    "Syntax",
    "Task",
    "TaskFolder",
    "TestId",
    "TestOutcome",
    "TestResult",
    "UsageError",
    "Verifier",
    "WarmUp",
    "start_supervised",
]
