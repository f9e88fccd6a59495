"""egglog hangs in a process that was forked after it was imported. Such a process asks a fresh one to do the work."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from eqsat.errors import EqsatError, UnsupportedError

Result = TypeVar("Result")

_START = "import sys; sys.path[:] = sys.argv[1:]; from eqsat.egraph.forks import _serve; _serve()"


class _State:
    def __init__(self, egglog_is_usable: bool) -> None:
        self.egglog_is_usable = egglog_is_usable
        self.lock = threading.Lock()
        self.server: subprocess.Popen[bytes] | None = None  # it ends when its input closes


_states = [_State(egglog_is_usable=True)]  # an ancestor's is kept, because its server is not this process's to reap
os.register_at_fork(after_in_child=lambda: _states.append(_State("egglog" not in sys.modules)))


def require_usable_egglog() -> None:
    if not _states[-1].egglog_is_usable:
        raise UnsupportedError("a forked process can compile, but not inspect an e-graph: use the 'spawn' start method")


def where_egglog_works(function: Callable[..., Result], *args: Any) -> Result:
    """Call the function, in this process if possible. Otherwise the arguments and the result are pickled."""
    state = _states[-1]
    if state.egglog_is_usable:
        return function(*args)
    import cloudpickle

    try:
        request = pickle.dumps(cloudpickle.dumps((function, args)))
    except (pickle.PicklingError, TypeError) as error:
        raise UnsupportedError(f"a forked process can compile only with options that pickle: {error}") from error
    with state.lock:
        failed, value = _exchange(state, request)
    if failed:
        raise value
    result: Result = value
    return result


def _exchange(state: _State, request: bytes) -> Any:
    command = [sys.executable, "-c", _START, *map(str, sys.path)]
    server = state.server = state.server or subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdin and server.stdout
    try:
        server.stdin.write(request)
        server.stdin.flush()
        return pickle.load(server.stdout)
    except BaseException as error:  # an interrupt too leaves an answer in the pipe
        state.server = None
        server.kill()
        server.wait()
        if isinstance(error, EOFError | BrokenPipeError):
            raise EqsatError("the process that optimizes for a forked child has ended") from error
        raise


def _serve() -> None:
    import signal

    import cloudpickle

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a rule or a cost model may print
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        try:
            function, args = pickle.loads(request)
            answer = cloudpickle.dumps((False, function(*args)))
        except Exception as error:
            answer = cloudpickle.dumps((True, error))
        answers.write(answer)
        answers.flush()
