"""Runs a verifier once, on a temporary copy of a candidate."""

import asyncio
from collections import deque
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

from bakeoff.core.candidate import Candidate, Tree
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.isolation import Completed, Mount, SandboxExtras
from bakeoff.core.outcomes import Owner, Stop
from bakeoff.core.protocols import Sandbox
from bakeoff.core.task import Task, Verifier
from bakeoff.core.testrun import TestId, TestRun
from bakeoff.core.text import one_line
from bakeoff.storage.globs import escape, has_magic
from bakeoff.verify import service as services
from bakeoff.verify.capture import TestCapture, copy_files, delete_files, read_files
from bakeoff.verify.dependencies import CandidateInstalls
from bakeoff.verify.heuristics import TaskHeuristics
from bakeoff.verify.inline_tests import files_to_write
from bakeoff.verify.interpret import ending, interpret, status_hint
from bakeoff.verify.reference import reference_of
from bakeoff.verify.restore import describe_undone, overwrite, restore_tests
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult, masked
from bakeoff.verify.reward import run_reward_verifier
from bakeoff.workspaces import Workspace, WorkspaceFactory
from bakeoff.workspaces.services import ServiceError, reserve_ports
from bakeoff.workspaces.variables import passed_values

_COPIES = "workspace.reports"
"""The folder, beside $BAKEOFF_REPORT, for the reports that a command wrote into its workspace."""


class VerifierRun:
    """One run of a task's verifier on one candidate, with its setup and its service."""

    def __init__(
        self,
        factory: WorkspaceFactory,
        task: Task,
        candidate: Candidate,
        name: str | None = None,
        *,
        install: bool = True,
        only: Collection[TestId] = (),
    ) -> None:
        """Prepare the run. Without `install`, a race candidate's new dependencies are left out.

        `only` narrows the run to these tests of an earlier run, where the runner allows it. Others
        may run too. A test's result may then differ from that in the whole suite, so no trial is
        narrowed.
        """
        assert task.verifier
        self.factory, self.task, self.candidate, self.name = factory, task, candidate, name
        self.verifier: Verifier = task.verifier
        self.install = install and task.from_working_tree and bool(candidate.changed)
        self.only = only
        self.service = services.service_of(task)
        self.is_json = self.verifier.format == "json"
        self.writes_report = self.verifier.format != "exit" and bool(
            self.verifier.report or "_REPORT" in self.verifier.command
        )
        self.shared_env = services.service_variables(self.verifier)
        self.service_log: deque[str] = deque()
        self.capture: TestCapture | None = None
        self.tests = TestRun()
        self.copies_folder = Path()
        self.undone = ""
        self.heuristics = TaskHeuristics(factory.store, task)
        name = Path(self.verifier.report or "").name
        default_name = "verifier-report.json" if self.is_json else "junit.xml"
        self.report_name = name if name and not has_magic(name) else default_name

    async def outcome(self) -> VerifierResult | VerifierFailure:
        """Run the verifier. Raise `InfrastructureError` if no candidate could be the cause."""
        with suppress(ServiceError):
            return await self._attempt()
        # Blame the candidate only if the services start without it, and then fail again with it.
        await self.factory.try_services(self.task)
        try:
            return await self._attempt()
        except ServiceError as error:
            if not self.candidate.paths:
                raise
            message = f"{error.message}, though it starts without the candidate's changes"
            return VerifierFailure(
                FailureReason.SERVICE_FAILED, Owner.CANDIDATE, message, log=error.detail
            )

    async def _attempt(self) -> VerifierResult | VerifierFailure:
        """Run once, holding the ports that the task's services need, and mask any secrets."""
        try:
            async with services.lock_ports(self.factory, self.task), AsyncExitStack() as stack:
                services.refuse_taken_ports(self.factory, self.service)
                ports = reserve_ports(self.task.environment, self.factory.backend)
                self.shared_env |= stack.enter_context(ports)
                return masked(await self._outcome(stack), passed_values(self.task.environment))
        except Stop as stop:  # the setup exceeded a limit
            return VerifierFailure(FailureReason.STOPPED, Owner.INFRASTRUCTURE, stop.message)
        except OSError as error:
            raise InfrastructureError(f"cannot verify: {one_line(str(error))}") from error

    async def _outcome(self, stack: AsyncExitStack) -> VerifierResult | VerifierFailure:
        """Run once and return a failure as a value. A full disk takes the blame for any failure."""
        outcome: VerifierResult | VerifierFailure
        try:
            outcome = await self._run_and_read(stack)
        except VerifierFailure as failure:
            outcome = replace(failure, tests=failure.tests or self.tests)
        outcome = replace(outcome, undone=self.undone)
        if self.capture:
            outcome = replace(outcome, output=self.capture.output)
        # A full disk looks like failing tests. Check before deleting the copy frees space.
        has_failed = isinstance(outcome, VerifierFailure) or _has_failures(outcome)
        if has_failed and self.factory.low_on_disk():
            return VerifierFailure(
                FailureReason.DISK_FULL,
                Owner.INFRASTRUCTURE,
                "the disk is nearly full",
                log=outcome.log,
            )
        return outcome

    async def _run_and_read(self, stack: AsyncExitStack) -> VerifierResult:
        """Build the workspaces, run the verifier in them, and read its report."""
        store, verifier = self.factory.store, self.verifier
        if verifier.format == "reward":
            return await self._run_for_reward(stack)
        files = await asyncio.to_thread(store.tree, verifier.files) if verifier.files else {}
        edited = await asyncio.to_thread(self.heuristics.edited_tests, self.candidate)
        needs_reference = verifier.protect is None and edited
        reference = await reference_of(self.factory, self.task) if needs_reference else None
        copy, tested = await asyncio.to_thread(self._copies_to_test, reference, files)
        if self.service.start:  # the service must not be able to touch the verifier's files
            service_workspace = await self._create_workspace(stack, copy, self.name)
            workspace = await self._create_workspace(stack, tested, None)
        else:
            workspace = service_workspace = await self._create_workspace(stack, tested, self.name)
        if verifier.setup and not self.service.external:
            await self._set_up(service_workspace, verifier.setup)
        elif self.install:
            installs = await CandidateInstalls.find(self.factory, self.task, tested)
            self.shared_env |= await installs.run(workspace)

        reports = workspace.stage("report")
        extras, cwd = await self._stage(workspace, reports, tested, files)
        done = await self._run(workspace, service_workspace, extras, cwd)
        result = await self._read(done, workspace, reports)
        own_tests = await asyncio.to_thread(self.heuristics.own_tests, tested.paths)
        return replace(result, own_tests=own_tests)

    async def _run_for_reward(self, stack: AsyncExitStack) -> VerifierResult:
        """Run a verifier of the `reward` format, in the candidate's image or in its own."""
        image = await self.factory.image_workspace(self.task, self.candidate)
        place = await stack.enter_async_context(image)
        if self.verifier.separate:
            place = await self.factory.verifier_workspace(self.task)
            await stack.enter_async_context(place)
        return await run_reward_verifier(self.verifier, place, image)

    async def _stage(
        self, workspace: Workspace, reports: Mount, tested: Candidate, files: Tree
    ) -> tuple[SandboxExtras, Path | None]:
        """Stage the command's files. Return its mounts and variables, and its working folder."""
        store = self.factory.store
        mounts, cwd = [reports], None
        if self.is_json:
            mounts.append(view := workspace.stage("task", "read"))
            await asyncio.to_thread(store.extract, files, view.source)
            cwd = view.target
        elif self.only or self.factory.compile_cache or not self.writes_report:
            tree = await asyncio.to_thread(lambda: tested.applied_to(store.tree(tested.base)))
            parts = (workspace, tree, self.only, not self.writes_report)
            self.capture = await asyncio.to_thread(TestCapture, *parts)
            mounts.append(self.capture.mount)
        self.copies_folder = reports.target / _COPIES
        env = self._variables(workspace, reports.target / self.report_name)
        if cache := self.factory.compile_cache:
            mounts.append(shared := workspace.mount_of(cache, "compiled"))
            env["BAKEOFF_COMPILE_CACHE"] = str(shared.target)
        return SandboxExtras(tuple(mounts), env), cwd

    async def _read(self, done: Completed, workspace: Workspace, reports: Mount) -> VerifierResult:
        """Return the result of the finished command, or raise its failure. Both get its log."""
        log = services.with_service_log(done.output, self.service_log)
        try:
            result = await asyncio.to_thread(
                interpret,
                self.heuristics,
                self.candidate,
                done,
                reports.source / self.report_name,
                copies=await asyncio.to_thread(read_files, reports.source, _COPIES),
                reported=self.tests,
                workspace=workspace.workspace,
            )
        except VerifierFailure as failure:
            has_hint = failure.reason is FailureReason.COULD_NOT_START
            hint = failure.hint if has_hint else status_hint(done) or failure.hint
            raise replace(failure, log=log, hint=hint) from None
        return replace(result, log=log)

    def _copies_to_test(
        self, reference: Candidate | None, files: Tree
    ) -> tuple[Candidate, Candidate]:
        """Return the candidate with its tests put back, and the same with the verifier's files."""
        store, heuristics = self.factory.store, self.heuristics
        protect = heuristics.protected_globs(self.candidate, reference)
        copy = restore_tests(store, self.candidate, replace(self.verifier, protect=protect))
        added: list[str] = []
        if self.verifier.undo_hooks and not self.is_json:
            added += heuristics.added_tests(copy) if files else ()
            # A race judges a candidate's new tests too.
            if copy != self.candidate and not self.task.from_working_tree:
                added += heuristics.dependent_tests(copy)
        trimmed = overwrite(store, copy, dict.fromkeys(added))
        self.undone = describe_undone(store, self.candidate, trimmed)
        if self.is_json:
            return copy, copy
        return copy, overwrite(store, trimmed, files_to_write(store, trimmed, self.verifier, files))

    async def _create_workspace(
        self, stack: AsyncExitStack, copy: Candidate, name: str | None
    ) -> Workspace:
        workspace = await self.factory.create(self.task, copy, name=name)
        return await stack.enter_async_context(workspace)

    async def _set_up(self, workspace: Workspace, command: str) -> None:
        """Run the `setup` of [verification], which may reach the package registries."""
        async with workspace.sandbox(
            SandboxExtras(hosts=await self.factory.registry_hosts())
        ) as sandbox:
            done = await sandbox.run(command, timeout=self.verifier.timeout_seconds)
        if done.exit_code:
            message = f"the setup in [verification] {ending(done, self.verifier)}"
            raise VerifierFailure(
                FailureReason.SETUP_FAILED, Owner.INFRASTRUCTURE, message, log=done.output
            )

    def _variables(self, workspace: Workspace, report: Path) -> dict[str, str]:
        """Return the environment variables of the verifier's command."""
        return self.shared_env | {
            "BAKEOFF_CANDIDATE": str(workspace.workspace),
            "BAKEOFF_REPORT": str(report),
            "ASTRA_VERIFIER_REPORT": str(report),
            "BAKEOFF_TASK_ID": self.task.id,
            "BAKEOFF_TASK_VERSION": self.task.version,
            "BAKEOFF_CANDIDATE_SHA256": self.candidate.digest,
        }

    async def _run(
        self,
        workspace: Workspace,
        service_workspace: Workspace,
        extras: SandboxExtras,
        cwd: Path | None,
    ) -> Completed:
        """Start the service and run the verifier. All their processes end before this returns."""
        async with AsyncExitStack() as stack:
            enter, server = stack.enter_async_context, None
            if self.service.start:
                server = await enter(service_workspace.sandbox(SandboxExtras(env=self.shared_env)))
            sandbox = await enter(workspace.sandbox(extras, cwd=cwd, network_of=server))
            await enter(self.factory.run_services(server or sandbox, self.task.environment))
            try:
                if server:
                    self.service_log = await enter(
                        services.run_service(self.service, server, sandbox)
                    )
                elif self.service.external:
                    await self._connect_external_service(stack, sandbox)
                return await self._run_command(sandbox)
            except Stop as stop:
                owner = Owner.INFRASTRUCTURE if self.is_json else Owner.CANDIDATE
                raise VerifierFailure(
                    FailureReason.STOPPED, owner, f"verification was stopped: {stop.message}"
                ) from None

    async def _connect_external_service(self, stack: AsyncExitStack, sandbox: Sandbox) -> None:
        """Forward an external service's ports into the sandbox, and wait until it answers."""
        for port in self.service.ports:
            await stack.enter_async_context(self.factory.backend.forward(sandbox, port))
        if not await services.wait_until_ready(self.service, sandbox):
            raise InfrastructureError(
                f"the external service {services.describe_timeout(self.service)}",
                "start it, then run the same command again",
            )

    async def _run_command(self, sandbox: Sandbox) -> Completed:
        """Run the verifier's command, and collect the reports that it writes into the workspace.

        Files that are already there are deleted first, because the candidate may have made them.
        """
        if not (self.verifier.format == "junit" and (report := self.verifier.report)):
            return await self._run_with_hooks(sandbox)
        # The path is a file, a folder of reports, or a glob of either.
        paths = dict.fromkeys([escape(report), report])
        globs = [path.rstrip("/") + end for path in paths for end in ("", "/**/*.xml")]
        await delete_files(sandbox, globs)
        done = await self._run_with_hooks(sandbox)
        await copy_files(sandbox, globs, self.copies_folder)
        return done

    async def _run_with_hooks(self, sandbox: Sandbox) -> Completed:
        """Run the verifier's command, with the reporters' hooks if this run has them."""
        command, timeout = self.verifier.command, self.verifier.timeout_seconds
        if not self.capture:
            return await sandbox.run(command, timeout=timeout)
        # Any failure scores 0 under "exit", so running more tests cannot change that score.
        done, self.tests = await self.capture.run(
            sandbox, command, timeout, keep_going=self.verifier.format == "exit"
        )
        return done


def _has_failures(result: VerifierResult) -> bool:
    """Return whether anything failed, in a result that may not be graded yet."""
    if result.tests and not result.score:
        return len(result.tests.passed) < len(result.tests)
    return result.score < 100 or result.hard_pass is False
