"""Compares cases in another process, so that a crash or a hang is one more failure."""

import contextlib
import multiprocessing
import signal

from fuzz.comparison import Outcome, compare

_CPU_SECONDS = 120  # for one case


class Worker:
    def __init__(self, prepare=None):
        """`prepare` runs first in each new process."""
        self._prepare, self._process = prepare, None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self._process:
            self._process.kill()
            self._reap()

    def compare(self, case):
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._prepare))
            self._process.start()
            theirs.close()
        try:
            self._pipe.send(case)
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            code = self._reap()
            return Outcome("hang" if code == -signal.SIGVTALRM else "crash", f"the process ended with code {code}")

    def _reap(self):
        process, self._process = self._process, None
        process.join()
        self._pipe.close()
        return process.exitcode


def _serve(pipe, prepare):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if prepare:
        prepare()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            case = pipe.recv()
            signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)  # its signal ends the process, even inside a kernel
            pipe.send(compare(case))
