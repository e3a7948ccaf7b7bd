"""Calling one function for many tasks: in this process, in others on this machine, or on a Dask cluster."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import ExitStack
from functools import partial
from typing import Any, Generic, Self, TypeVar

from eidola_lite import units
from eidola_lite.collectives.custom import custom_algorithms, restore_algorithms
from eidola_lite.errors import EidolaError, InputError, quoted
from eidola_lite.files.guard import before_reading
from eidola_lite.files.inputs import files_read
from eidola_lite.runtime.progress import progress
from eidola_lite.version import VERSION

T = TypeVar("T")
R = TypeVar("R")

SCHEDULER_TIMEOUT_S = 10.0
WORKER_TIMEOUT_S = 60.0
_QUEUED = 4
"""So many tasks are handed out for each worker, so that none has to wait for this process."""
_worker = threading.local()
"""In a worker: the function that it calls. Each of Dask's threads has its own copy, with its own caches."""


class Workers(Generic[T, R]):
    """A context in which `map` calls a function for each task. Processes start when there is work for them.

    Args:
        function: It goes to each worker once, with all that it refers to and the user's collective algorithms.
        workers: The processes to run in. 1 is this one, and None is one for each core.
        scheduler: The address or the client of a Dask cluster to run on.
    """

    def __init__(self, function: Callable[[T], R], workers: int | None, scheduler: Any = None) -> None:
        if workers is not None and scheduler is not None:
            raise InputError("give workers or a scheduler, not both: a cluster has workers of its own")
        self.width = _cores() if workers is None else units.whole(workers, "workers", least=1, most=1024)
        """How many calls are made at once."""
        self._function, self._scheduler = function, scheduler
        is_worker = multiprocessing.current_process().daemon or hasattr(_worker, "function")
        self._is_here = scheduler is None and (workers == 1 or is_worker)
        self._executor: Any = None
        self._deaths: tuple[type[Exception], ...] = (BrokenExecutor,)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._packed: Any = None if self._is_here else _packed(self._function)
        if self._scheduler is not None:
            with ExitStack() as stack:
                self._client = _connect(self._scheduler, stack)
                from distributed import KilledWorker

                self.width, self._deaths = max(sum(self._client.nthreads().values()), 1), (KilledWorker,)
                # Tasks name this outcome of a task, which Dask makes again if the worker that holds it dies.
                self._packed = self._client.submit(bytes, self._packed, pure=False)
                self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._stop()

    def map(self, tasks: Iterable[T]) -> Iterator[tuple[T, R | None]]:
        """Give each task with the function's answer, as they end. What the function raises is raised here.

        An executor that loses a worker gives up on innocent tasks too. So each lost task is tried once more, alone.
        If its worker dies again, its answer is None.
        """
        if self._is_here:
            yield from ((task, self._function(task)) for task in tasks)
            return
        waiting = deque(tasks)
        while waiting:
            for task in (yield from self._until_a_death(waiting)):
                if (yield from self._until_a_death(deque([task]))):
                    yield task, None

    def _until_a_death(self, waiting: deque[T]) -> Generator[tuple[T, R], None, list[T]]:
        """Take tasks from `waiting` until none is left or a worker dies. It returns those that were lost."""
        running: dict[Future[Any], T] = {}
        lost: list[T] = []
        while running or (waiting and not lost):
            while waiting and not lost and len(running) < _QUEUED * self.width:
                task = waiting.popleft()
                try:
                    running[self._submit(task)] = task
                except self._deaths:
                    lost.append(task)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                try:
                    answer, files = future.result()
                except self._deaths:
                    lost.append(task)
                    continue
                except CancelledError:
                    raise EidolaError("the cluster has dropped a run. Is its scheduler still there?") from None
                for name in files:  # so that no output of this process replaces a file that only a worker read
                    before_reading(name)
                yield task, answer
        if lost:
            self._stop()
        return lost

    def _submit(self, task: T) -> Future[Any]:
        if self._scheduler is not None:
            self._executor = self._executor or self._client.get_executor(pure=False)
            return self._executor.submit(_call, task, self._packed)
        self._executor = self._executor or _local_executor(self.width, self._packed)
        return self._executor.submit(_call, task)

    def _stop(self) -> None:
        executor, self._executor = self._executor, None
        if executor and self._scheduler is not None:
            executor.shutdown(wait=False)
        elif executor:
            executor.shutdown(kill_workers=True)
            for thread in threading.enumerate():  # loky's last thread would keep the next study from forking
                if thread.name == "QueueFeederThread":
                    thread.join(0.1)


def _cores() -> int:
    import loky  # which a study in this process need not wait for

    return loky.cpu_count()


def _local_executor(count: int, packed: bytes) -> Any:
    """Forking takes a millisecond, but is safe only on Linux and with no other thread, so not in a notebook.

    Otherwise loky starts fresh interpreters. They don't import the main script again, so a script needs no guard.
    """
    import loky

    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context = multiprocessing.get_context("fork") if can_fork else None
    return loky.ProcessPoolExecutor(count, context=context, initializer=_begin, initargs=(packed, os.getpid()))


def _connect(scheduler: Any, stack: ExitStack) -> Any:
    """Get a client whose cluster can run tasks. The stack closes it, unless it is the user's own."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'eidola-lite[cluster]'") from None
    client, address = scheduler, getattr(scheduler, "scheduler_address", scheduler)
    try:
        if not isinstance(scheduler, Client):
            if not isinstance(address, str) or not address.strip():
                raise ValueError("nor is it a Dask Client")
            greet = partial(Client, scheduler, timeout=SCHEDULER_TIMEOUT_S, set_as_default=False)
            try:
                client = stack.enter_context(greet())
            except AssertionError:  # Dask's greeting fails if news of the last study's tasks arrives with it
                client = stack.enter_context(greet())
    except OSError:
        raise InputError(f"no Dask scheduler answers at {address} within {SCHEDULER_TIMEOUT_S:g} s") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{quoted(address)} is no scheduler's address, such as tcp://host:8786 ({error})") from None
    if client.status != "running":
        raise InputError(f"the Dask client is {client.status}")
    try:
        if client.cluster is None:  # one that the client manages may start its workers only once there are tasks
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
    except TimeoutError:
        start = f"Start one with: dask worker {client.scheduler.address}"
        raise InputError(f"the scheduler has had no worker for {WORKER_TIMEOUT_S:g} s. {start}") from None
    return client


def _packed(function: Callable[..., Any]) -> bytes:
    """Pickle a function for another process. Lambdas and classes from a notebook or a script go along by value."""
    import cloudpickle

    try:
        # The function is packed apart, since a workload that names an algorithm unpickles only where that is known.
        return cloudpickle.dumps((VERSION, custom_algorithms(), cloudpickle.dumps(function)))
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"the inputs cannot be sent to another process ({error}). With workers=1 they run in this one"
        ) from None


def _begin(packed: bytes, parent: int) -> None:
    """Set up a local worker. Ctrl-C is left to its parent, and if that is killed, the worker ends too."""
    _worker.given = packed
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.name != "posix" or os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _call(task: Any, packed: bytes | None = None) -> tuple[Any, list[str]]:
    """Call the function in a worker. Gives its answer, and the files that it read."""
    packed = packed or _worker.given
    if getattr(_worker, "packed", None) != packed:
        try:
            version, algorithms, function = pickle.loads(packed)
            if version != VERSION:
                raise ValueError(f"it has eidola_lite {VERSION}, and they are for {version}")
            restore_algorithms(algorithms)
            _worker.function, _worker.packed = pickle.loads(function), packed
        except Exception as error:
            raise EidolaError(f"a worker cannot load the inputs ({type(error).__name__}: {error})") from None
    with progress(""), files_read() as files:  # a bar that is never drawn hides the run's own
        answer = _worker.function(task)
    sys.stdout.flush()
    return answer, [file.name for file in files]
