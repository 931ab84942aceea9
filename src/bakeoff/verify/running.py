"""One run of a verifier, on a throwaway copy and into a fresh folder."""

import asyncio
import re
import shlex
import signal
from collections import deque
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.files import MAX_REPORT_BYTES, MB, read_untrusted
from bakeoff.core.isolation import Completed, Needs
from bakeoff.core.outcomes import Owner, Stop
from bakeoff.core.protocols import Sandbox
from bakeoff.core.task import Service, Task, Verifier
from bakeoff.core.text import duration, one_line
from bakeoff.environment import Bench, Workshop
from bakeoff.verify import service as services
from bakeoff.verify.clues import Clues
from bakeoff.verify.json_report import EXPECTED, read_json
from bakeoff.verify.reading import Fault, Reading, invalid
from bakeoff.verify.restore import covered, restored
from bakeoff.verify.reward import reward
from bakeoff.verify.runners import read_junit

_NO_RUNNER = re.compile(r"^\S*python[\d.]*: (No module named|can't open file)", re.MULTILINE)
_MISSING = re.compile(r"No module named '?(\w+)|(?:can't open file '|: \./)([^\s':]+)")


class VerifierRun:
    def __init__(
        self, workshop: Workshop, task: Task, candidate: Candidate, name: str | None = None
    ) -> None:
        assert task.verifier
        self.workshop, self.task, self.candidate, self.name = workshop, task, candidate, name
        self.verifier: Verifier = task.verifier
        self.service = self.verifier.service or Service()
        self.is_json = self.verifier.format == "json"
        self.shared_env = services.service_variables(self.verifier)
        self.service_log: deque[str] = deque()
        self.clues = Clues(workshop.store, task)
        usual = "verifier-report.json" if self.is_json else "junit.xml"
        self.report_name = Path(self.verifier.report or usual).name

    async def outcome(self) -> Reading | Fault:
        """Raises `InfrastructureError` for what no candidate could have caused."""
        try:
            async with services.port_turn(self.workshop, self.task), AsyncExitStack() as benches:
                services.refuse_taken_ports(self.workshop, self.service)
                return await self._outcome(benches)
        except Stop as stop:  # the setup outgrew a cap
            return Fault(Owner.INFRASTRUCTURE, stop.message)
        except OSError as error:
            raise InfrastructureError(f"cannot verify: {one_line(str(error))}") from error

    async def _outcome(self, benches: AsyncExitStack) -> Reading | Fault:
        outcome: Reading | Fault
        try:
            outcome = await self._read(benches)
        except Fault as fault:
            outcome = fault
        # Asked while the copy still takes up its room: on a full disk, tests just fail.
        if (isinstance(outcome, Fault) or _has_failures(outcome)) and self.workshop.low_on_disk():
            return Fault(Owner.INFRASTRUCTURE, "the disk is nearly full", log=outcome.log)
        return outcome

    async def _read(self, benches: AsyncExitStack) -> Reading:
        store, verifier = self.workshop.store, self.verifier
        if verifier.format == "reward":
            image = await self.workshop.image_bench(self.task, self.candidate)
            return await reward(await benches.enter_async_context(image), verifier)
        files = await asyncio.to_thread(store.tree, verifier.files) if verifier.files else {}
        verifier = replace(verifier, protect=await asyncio.to_thread(self.clues.protected))
        copy = await asyncio.to_thread(restored, store, self.candidate, verifier)
        tested = await asyncio.to_thread(covered, store, copy, {} if self.is_json else files)
        if self.service.start:  # it shares no file with the verifier, not even a home
            served = await self._bench(benches, copy, self.name)
            bench = await self._bench(benches, tested, None)
        else:
            bench = served = await self._bench(benches, tested, self.name)
        if verifier.setup and not self.service.external:
            await self._set_up(served, verifier.setup)

        reports = bench.stage("report")
        mounts, cwd = [reports], None
        if self.is_json:
            mounts.append(view := bench.stage("task", "read"))
            await asyncio.to_thread(store.lay, files, view.source)
            cwd = view.target
        env = self._variables(bench, reports.target / self.report_name)
        done = await self._run(bench, served, Needs(tuple(mounts), env), cwd)
        log = services.with_service_log(done.output, self.service_log)
        try:
            reading = await asyncio.to_thread(self._interpret, done, reports.source)
        except Fault as fault:
            raise replace(fault, log=log) from None
        return replace(reading, log=log)

    async def _bench(self, benches: AsyncExitStack, copy: Candidate, name: str | None) -> Bench:
        bench = await self.workshop.bench(self.task, copy, name=name)
        return await benches.enter_async_context(bench)

    async def _set_up(self, bench: Bench, command: str) -> None:
        async with bench.sandbox(Needs(hosts=await self.workshop.registry_hosts())) as box:
            done = await box.run(command, timeout=self.verifier.timeout_seconds)
        if done.exit_code:
            message = f"the setup in [verification] {self._ending(done)}"
            raise Fault(Owner.INFRASTRUCTURE, message, log=done.output)

    def _variables(self, bench: Bench, report: Path) -> dict[str, str]:
        return self.shared_env | {
            "BAKEOFF_CANDIDATE": str(bench.workspace),
            "BAKEOFF_REPORT": str(report),
            "ASTRA_VERIFIER_REPORT": str(report),
            "BAKEOFF_TASK_ID": self.task.id,
            "BAKEOFF_TASK_VERSION": self.task.version,
            "BAKEOFF_CANDIDATE_SHA256": self.candidate.digest,
        }

    async def _run(self, bench: Bench, served: Bench, needs: Needs, cwd: Path | None) -> Completed:
        """When this returns, every process is dead."""
        async with AsyncExitStack() as stack:
            enter, server = stack.enter_async_context, None
            if self.service.start:
                server = await enter(served.sandbox(Needs(env=self.shared_env)))
            box = await enter(bench.sandbox(needs, cwd=cwd, network_of=server))
            try:
                if server:
                    self.service_log = await enter(services.serving(self.service, server, box))
                elif self.service.external:
                    await self._reach_host(stack, box)
                return await self._command(box)
            except Stop as stop:
                owner = Owner.INFRASTRUCTURE if self.is_json else Owner.CANDIDATE
                raise Fault(owner, f"verification was stopped: {stop.message}") from None

    async def _reach_host(self, stack: AsyncExitStack, box: Sandbox) -> None:
        for port in services.ports_of(self.service):
            await stack.enter_async_context(self.workshop.backend.forward(box, port))
        if not await services.is_ready(self.service, box):
            raise InfrastructureError(
                f"the external service {services.never_answered(self.service)}",
                "start it, then run the same command again",
            )

    async def _command(self, box: Sandbox) -> Completed:
        """A runner may write its report into the copy, where none may lie beforehand."""
        report = self.verifier.format == "junit" and self.verifier.report
        path = shlex.quote(f"./{report}")
        if report:
            await box.run(f"rm -rf {path}", timeout=60)
        done = await box.run(self.verifier.command, timeout=self.verifier.timeout_seconds)
        if report:
            fetch = f'head -c {MAX_REPORT_BYTES + 1} {path} >"$BAKEOFF_REPORT"'
            await box.run(f'[ ! -e "$BAKEOFF_REPORT" ] && [ -f {path} ] && {fetch}', timeout=60)
        return done

    def _interpret(self, done: Completed, reports: Path) -> Reading:
        data = read_untrusted(reports, self.report_name, MAX_REPORT_BYTES + 1)
        if done.timed_out:
            owner, who = (
                (Owner.VERIFIER, "verifier") if self.is_json else (Owner.CANDIDATE, "tests")
            )
            raise Fault(owner, f"the {who} {self._ending(done)}")
        if data is None and _could_not_start(done) and not self._was_to_write(done):
            message = f"the command could not start: {one_line(done.output[-200:])}"
            raise Fault(Owner.INFRASTRUCTURE, message, "install what it needs, or correct it")
        if self.verifier.format == "exit":
            return Reading(0 if done.exit_code else 100, message=f"it {self._ending(done)}")
        if data and len(data) > MAX_REPORT_BYTES:
            size = (reports / self.report_name).lstat().st_size
            raise invalid(f"is {size:,} bytes; the limit is {MAX_REPORT_BYTES // MB} MB")
        if not data:
            raise self._no_report(done)
        if not self.is_json:
            return read_junit(data, done.exit_code)
        # A script may end its service, and so itself, with `kill 0`.
        is_own_doing = done.exit_code == 128 + signal.SIGTERM and self.clues.mentions(r"\bkill")
        if 128 < done.exit_code < 128 + 32 and not is_own_doing:
            raise invalid(f"is void, as signal {done.exit_code - 128} killed the verifier")
        task, digest = self.task, self.candidate.digest
        identity = {"taskId": task.id, "taskVersion": task.version, "candidateSha256": digest}
        return read_json(data, identity)

    def _was_to_write(self, done: Completed) -> bool:
        """Whether what the command misses is a program that a benchmark's task asks for."""
        if self.task.history or not (found := _MISSING.search(done.output)):
            return False
        names = [f"{found[1]}.py", f"{found[1]}/"] if found[1] else [Path(found[2]).name]
        return any(name in self.task.prompt for name in names)

    def _no_report(self, done: Completed) -> Fault:
        if self.is_json:
            message = f"the verifier {self._ending(done)} and wrote no report"
            return Fault(Owner.INFRASTRUCTURE, message, f"write {EXPECTED} to $BAKEOFF_REPORT")
        # Tests that die say so in their status. Status 0 may as well be a forgotten flag.
        died = done.exit_code or "_REPORT" in self.verifier.command
        owner = Owner.CANDIDATE if died else Owner.INFRASTRUCTURE
        message = f"the tests {self._ending(done)} and wrote no report"
        return Fault(owner, message, "have the runner write JUnit XML to $BAKEOFF_REPORT")

    def _ending(self, done: Completed) -> str:
        if done.timed_out:
            return f"timed out after {duration(self.verifier.timeout_seconds)}"
        return f"exited with status {done.exit_code}"


def _could_not_start(done: Completed) -> bool:
    return done.exit_code in (126, 127) or bool(done.exit_code and _NO_RUNNER.match(done.output))


def _has_failures(reading: Reading) -> bool:
    if reading.checks and not reading.score:
        return not all(check.passed for check in reading.checks)
    return reading.score < 100 or reading.hard_pass is False
