"""One running command, on a thread of its own.

The thread makes it independent of any event loop. It also outlives the command, which matters because
`bwrap --die-with-parent` fires when the thread that started it ends.
"""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from sai.sandbox.limits import Watchdog, descendants
from sai.sandbox.output import Output

# Run before each command. Its errors join its output; the first stderr then carries only the launcher's complaints,
# the word "started", and the statuses of the last pipeline in which an early stage failed (141 is a closed pipe).
_PRELUDE = (
    "exec 97>&2 2>&1; echo started >&97; "
    """__sai='case " ${PIPESTATUS[*]/#141/0}" in *\\ [1-9]*\\ *) __stages=${PIPESTATUS[*]};; esac'; """
    # In Apple's bash 3.2 a DEBUG trap overwrites PIPESTATUS. So it keeps a copy, or stays away if the command reads it.
    # It overwrites $_ too, and so ends by putting that back.
    """[ $BASH_VERSINFO != 3 ] || __sai='__word=$_ __last=${PIPESTATUS[*]} __all=${PIPESTATUS[*]/#141/0}; """
    """case " $__all" in *\\ [1-9]*\\ *) __stages=$__last;; esac; : "$__word"'; """
    """trap '{ echo "${__last-${PIPESTATUS[*]}}/${__stages-}/${BASH_COMMAND:0:5}" >&97; } 2>&-' EXIT; """
    """[[ $BASH_VERSINFO = 3 && ${BASH_EXECUTION_STRING#*$'\\n'} = *PIPESTATUS* ]] || trap "{ $__sai; } 2>&-" DEBUG\n"""
)
# Where no namespace ends with sai, a watcher does it: sai's end closes the pipe that it reads.
_WATCHER = """exec 3<&0 </dev/null; (trap '' HUP ABRT TERM; (read _ <&3; kill -9 0) >&- 2>&- &); exec "$@" 3<&-"""
_TICK_MS = 50


class Launch(NamedTuple):
    """`prefix` confines what follows it, and is `watched` unless it ends with sai. `files` are closed once passed."""

    prefix: Sequence[str]
    environment: dict[str, str]
    folder: str
    files: Sequence[int] = ()
    watched: bool = True


class Ending(NamedTuple):
    """`complaint` is set when the launcher failed. `stages` belong to a pipeline that hid a failure."""

    exit_code: int
    complaint: str = ""
    stages: str = ""
    breach: str = ""
    """The limit that it passed, in words."""


def spawn(launch: Launch, shell: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start `shell` under the launcher, in a session of its own."""
    watcher = ["/bin/sh", "-c", _WATCHER, "sh"] if launch.watched else []
    try:
        return subprocess.Popen(
            [*watcher, *launch.prefix, *shell],
            env=launch.environment,
            cwd=launch.folder,
            stdin=subprocess.PIPE if launch.watched else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=launch.files,
            start_new_session=True,
        )
    finally:
        for file in launch.files:
            os.close(file)


class Process:
    """`prepare` is entered on the thread, and left once the command and its children have ended."""

    def __init__(
        self,
        bash: str,
        command: str,
        output: Output,
        prepare: Callable[[], contextlib.AbstractContextManager[Launch]],
        watchdog: Watchdog,
    ) -> None:
        self.output = output
        self._watchdog = watchdog
        self.ended: Future[Ending] = Future()
        self.ended.set_running_or_notify_cancel()
        self._child: subprocess.Popen[bytes] | None = None
        self._killed = False
        self._lock = threading.Lock()
        shell = [bash, "--norc", "-c", _PRELUDE + command, "bash"]
        threading.Thread(target=self._run, args=(shell, prepare), daemon=True).start()

    def kill(self) -> None:
        """End the command and all its children, or keep it from running if it has not started."""
        with self._lock:
            self._killed = True
            if self._child:
                # A child that left the group must be found through its parent.
                strays = descendants(self._child.pid) if self._child.returncode is None else []
                for target in (-self._child.pid, *(stray.pid for stray in strays)):
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(target, signal.SIGKILL)

    def _run(self, shell: list[str], prepare: Callable[[], contextlib.AbstractContextManager[Launch]]) -> None:
        try:
            with contextlib.closing(self.output), prepare() as launch, spawn(launch, shell) as child:
                self._child = child
                try:
                    ending = self._follow(child)
                finally:
                    self.kill()
                    with self._lock:
                        self._child = None
            self.ended.set_result(ending)
        except Exception as error:
            self.ended.set_exception(error)

    def _follow(self, child: subprocess.Popen[bytes]) -> Ending:
        assert child.stdout and child.stderr
        if self._killed:
            self.kill()
        readable = select.poll()
        readable.register(child.stdout, select.POLLIN)
        give_up, breach, next_look = None, "", time.monotonic() + _TICK_MS / 1000
        while give_up is None or time.monotonic() < give_up:
            if not readable.poll(_TICK_MS):
                self.output.flush()
            elif chunk := os.read(child.stdout.fileno(), 1 << 16):
                self.output.feed(chunk)
            else:
                break
            if not breach and time.monotonic() > next_look:
                next_look = time.monotonic() + _TICK_MS / 1000
                if breach := self._watchdog.breach(child.pid):
                    self.kill()
            if give_up is None and child.poll() is not None:
                # What it left running holds the pipe open.
                self.kill()
                give_up = time.monotonic() + 0.5
        code = child.wait()
        os.set_blocking(child.stderr.fileno(), False)
        status = 128 - code if code < 0 else code  # A signal, as a shell would report it.
        ending = _ending(status, child.stderr.read(4096) or b"", killed=self._killed and code < 0)
        # A small disk fills between two looks.
        if breach := breach or self._watchdog.breach(None):
            self.output.feed(f"\n[stopped at a limit: {breach}]\n".encode())
            return ending._replace(exit_code=ending.exit_code or 1, breach=breach)
        return ending


def _ending(code: int, report: bytes, killed: bool) -> Ending:
    complaint, started, statuses = report.decode(errors="replace").partition("started\n")
    if not started and not killed:
        return Ending(code, complaint.strip() or f"it exited with status {code}")
    last, stages, final_command, *_ = f"{statuses}//".split("/")
    if code or " " not in last or final_command.strip() == "exit":
        return Ending(code, stages=stages)
    failures = [int(status) for status in last.split() if status.isdecimal() and status not in ("0", "141")]
    return Ending(failures[-1] if failures else 0, stages=stages)
