"""What must be done in a process of its own. Run as a script, so it imports nothing of ours."""

import _socket  # `socket` and `json` would double the time that this script takes to start
import ctypes
import os
import select
import signal
import sys

NS_GET_USERNS = 0xB701
PR_SET_CHILD_SUBREAPER = 36


def libc(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def children(pid: int) -> list[int]:
    """Empty for a process that is gone, and where there is no /proc."""
    found: list[int] = []
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file:
                found += map(int, file.read().split())
    except OSError:
        pass
    return found


def descendants(pid: int) -> list[int]:
    found = children(pid)
    for each in found:
        found += children(each)
    return found


def enter_network(pid: int) -> None:
    """Entering needs the rights of the user namespace that owns the network."""
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    owner = libc("ioctl", network, NS_GET_USERNS)
    if os.fstat(owner).st_ino != os.stat("/proc/self/ns/user").st_ino:
        libc("setns", owner, 0)
    libc("setns", network, 0)


def join(pid: str, *command: str) -> None:
    """Become a command in the network of another process."""
    enter_network(int(pid))
    become(command)


def sockets() -> None:
    """Each request is a process id and a reply channel; the reply is a socket in its network."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = _socket.socket(fileno=0)
    while (request := requests.recvmsg(32, _socket.CMSG_LEN(4)))[0]:
        reply = _socket.socket(fileno=int.from_bytes(request[1][0][2], sys.byteorder))
        if os.fork() == 0:
            try:
                enter_network(int(request[0]))
                made = _socket.socket()
                rights = made.fileno().to_bytes(4, sys.byteorder)
                reply.sendmsg([b"made"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
            except OSError as error:
                reply.send(str(error).encode())
            finally:
                os._exit(0)
        reply.close()


def keep(lifeline: str, lock: str, rules: str, *command: str) -> None:
    """Run a command, and leave none of its descendants once it ends or the driver does.

    This process stays outside the Landlock `rules`, out of the command's reach, and holds the
    sandbox's lock until the last one is dead.
    """
    if sys.platform == "linux":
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
            confine(int(rules))
        become(command)
    code = None
    while code is None:
        ready = select.select([woken, int(lifeline)], [], [])[0]
        if ready != [woken] or signal.SIGTERM in os.read(woken, 4096):
            break
        while code is None and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1]) if ended[0] == child else None
    kill_descendants()
    sys.exit(137 if code is None else code if code >= 0 else 128 - code)


def kill_descendants() -> None:
    while True:
        for pid in descendants(os.getpid()) if sys.platform == "linux" else _session():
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


def _session() -> list[int]:
    """Without a subreaper, the best guess at our descendants is the session that we lead."""
    found = []
    with os.popen("/bin/ps -axo pid=") as listing:
        for pid in map(int, listing):
            try:
                found += [pid] if os.getsid(pid) == os.getpid() != pid else []
            except OSError:
                continue
    return found


def confine(rules: int) -> None:
    raise NotImplementedError


def become(command: tuple[str, ...]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode())
        os._exit(127)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
