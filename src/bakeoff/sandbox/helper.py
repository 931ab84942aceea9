"""Sandbox operations that need a process of their own, such as entering a namespace.

This file is run as `python helper.py FUNCTION ARGUMENTS...`, and is mounted alone into containers.
So it imports nothing from Bakeoff, and holds both the portable `supervise` and Linux-only code.
"""

import _socket  # `socket` and `json` would double the time that this script takes to start
import ctypes
import os
import select
import signal
import sys
import warnings  # noqa: F401 - os.execvp imports it later, when Landlock may forbid that

TYPE_CHECKING = False  # `typing` is slow to import too
if TYPE_CHECKING:
    import psutil

NS_GET_USERNS = 0xB701
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 22, 36, 38
SECCOMP_MODE_FILTER = 2
CAPABILITY_VERSION_3 = 0x20080522
LANDLOCK_RESTRICT_SELF = 446
MARK = "BAKEOFF_SANDBOX"


def libc(name: str, *arguments: int | bytes | None) -> int:
    """Call a C library function. Raises `OSError` if it returns a negative number."""
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def has_proc() -> bool:
    return os.path.exists("/proc/self/task")


def children(pid: int) -> list[int]:
    """Return a process's children. The list is empty if it has ended or there is no /proc."""
    pids: list[int] = []
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file:
                pids += map(int, file.read().split())
    except OSError:
        pass
    return pids


def descendants(pid: int, enough: float = float("inf")) -> list[int]:
    """Return a process's descendants, breadth first, stopping once there are more than `enough`."""
    pids = children(pid)
    for parent in pids:
        if len(pids) > enough:
            break
        pids += children(parent)
    return pids


class Family:
    """Follows a process's descendants with psutil, where there is no /proc and no subreaper.

    On such a system an orphan loses its parent, and `setsid` leaves the session. So a process is
    also a member if it has inherited this family's value of the variable `MARK`, or was one before.
    """

    def __init__(self, root: int, mark: str) -> None:
        self._root = root
        self._mark = mark
        self._members: dict[int, psutil.Process] = {}
        self._non_members = {root}

    def refresh(self, *, thorough: bool = False) -> "list[psutil.Process]":
        """Return the live members. Unless `thorough`, only new processes are examined."""
        import psutil

        pids = set(psutil.pids())
        self._non_members = {self._root} if thorough else self._non_members & pids
        self._members = {
            pid: member for pid, member in self._members.items() if member.is_running()
        }
        new = []
        for pid in pids - self._non_members - self._members.keys():
            try:
                new.append(((process := psutil.Process(pid)).create_time(), pid, process))
            except psutil.Error:
                self._non_members.add(pid)
        for _, pid, process in sorted(new):  # parents first
            if self._belongs(process):
                self._members[pid] = process
            else:
                self._non_members.add(pid)
        return list(filter(self._is_alive, self._members.values()))

    def _belongs(self, process: "psutil.Process") -> bool:
        import psutil

        try:
            if process.ppid() in (self._root, *self._members):
                return True
            return os.getsid(process.pid) == self._root or process.environ().get(MARK) == self._mark
        except (psutil.Error, OSError):
            return False

    @staticmethod
    def _is_alive(process: "psutil.Process") -> bool:
        import psutil

        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def kill(self) -> None:
        """Kill all members, and return when none is left that may be signalled."""
        import psutil

        killed = True
        while killed:
            killed = False
            for process in self.refresh(thorough=True):
                try:
                    process.kill()
                except psutil.AccessDenied:
                    continue
                except psutil.NoSuchProcess:
                    pass  # it may have left a child
                killed = True


def enter_network(pid: int) -> None:
    """Move this process into another process's network namespace.

    That needs the rights of the user namespace that owns the network, so it enters that first.
    """
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    owner = libc("ioctl", network, NS_GET_USERNS)
    if os.fstat(owner).st_ino != os.stat("/proc/self/ns/user").st_ino:
        libc("setns", owner, 0)
    libc("setns", network, 0)


def join(pid: str, *command: str) -> None:
    """Execute a command in the network namespace of another process."""
    enter_network(int(pid))
    execute(command)


def overlay(count: str, *words: str) -> None:
    """Mount `count` overlays, each given as lower, upper, work and merged, and execute a command.

    Unlike bubblewrap's, these are `volatile`, so unmounting does not flush the whole disk.
    """
    user, group = os.getuid(), os.getgid()
    libc("unshare", CLONE_NEWUSER | CLONE_NEWNS)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    for start in range(0, 4 * int(count), 4):
        # By descriptor, since a path may hold the commas and colons that separate options.
        folders = tuple(
            b"/proc/self/fd/%d" % os.open(p, os.O_RDONLY) for p in words[start : start + 3]
        )
        options = b"lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile" % folders
        libc("mount", b"overlay", os.fsencode(words[start + 3]), b"overlay", 0, options)
    execute(words[4 * int(count) :])


def hand_over(path: str) -> None:
    """Create a socket in this network namespace, and send it to the Unix socket at `path`."""
    channel = _socket.socket(_socket.AF_UNIX)
    channel.connect(path)
    _send_socket(channel)


def _send_socket(channel: _socket.socket) -> None:
    """Create a TCP socket, and send its descriptor over a Unix socket."""
    created = _socket.socket()
    rights = created.fileno().to_bytes(4, sys.byteorder)
    channel.sendmsg([b"made"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])


def sockets() -> None:
    """Serve requests for sockets, on standard input, until it is closed.

    A request is a process id and a reply channel. The reply is a socket in that process's network.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = _socket.socket(fileno=0)
    while (request := requests.recvmsg(32, _socket.CMSG_LEN(4)))[0]:
        reply = _socket.socket(fileno=int.from_bytes(request[1][0][2], sys.byteorder))
        if os.fork() == 0:
            try:
                enter_network(int(request[0]))
                _send_socket(reply)
            except OSError as error:
                reply.send(str(error).encode())
            finally:
                os._exit(0)
        reply.close()


def supervise(
    lifeline: str, lock: str, rules: str, seccomp: str, psutil_folder: str, *command: str
) -> None:
    """Run a command, and kill all its descendants when it ends or when Bakeoff does.

    The Landlock `rules` apply only to the command, so it cannot signal this process. This process
    holds the sandbox's lock until the last descendant is dead. `psutil_folder` is given only where
    there is no /proc.
    """
    family = Family(os.getpid(), os.environ[MARK]) if psutil_folder else None
    if family:
        sys.path.append(psutil_folder)
    else:
        libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    if (child := os.fork()) == 0:
        os.close(int(lifeline))
        os.close(int(lock))
        if rules:
            confine(int(rules), bytes.fromhex(seccomp))
        execute(command)
    code = None
    while code is None:
        ready = select.select([woken, int(lifeline)], [], [], 1 if family else None)[0]
        if family and not ready:
            family.refresh()
            continue
        if ready != [woken] or signal.SIGTERM in os.read(woken, 4096):
            break
        while code is None and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1]) if ended[0] == child else None
    (family.kill if family else kill_descendants)()
    sys.exit(137 if code is None else code if code >= 0 else 128 - code)


def kill_descendants() -> None:
    """Kill and reap this process's descendants, until none is left."""
    while True:
        for pid in descendants(os.getpid()):
            try:  # noqa: SIM105 - contextlib is slow to import
                os.kill(pid, signal.SIGKILL)
            except OSError:
                pass
        try:
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return


def confine(rules: int, seccomp: bytes) -> None:
    """Drop all capabilities, and apply a Landlock ruleset and a seccomp filter to this process."""
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)  # so root regains nothing by running a program
    libc("capset", CAPABILITY_VERSION_3.to_bytes(4, sys.byteorder) + bytes(4), bytes(24))
    libc("syscall", LANDLOCK_RESTRICT_SELF, rules, 0)
    os.close(rules)
    code = ctypes.create_string_buffer(seccomp)
    program = (ctypes.c_size_t * 2)(len(seccomp) // 8, ctypes.addressof(code))
    libc("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program), 0, 0)


def execute(command: tuple[str, ...]) -> None:
    """Replace this process with a command, or exit with 127 if that fails."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode())
        os._exit(127)


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except OSError as failure:
        sys.exit(str(failure))
