"""Run tasks in order: here, on this machine's cores, or on a dask cluster."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import chain, islice
from typing import Any, Self, TypeVar

from sparsebeam_cli.errors import SparsebeamError
from sparsebeam_cli.io.atomic import discard_unfinished
from sparsebeam_cli.pipeline.cluster import Cluster, open_cluster

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WORTH_A_POOL_S = 0.025  # about what starting the processes costs
_CLUSTER_LOOK_AHEAD = 256


class WorkerLost(SparsebeamError):
    """A worker process died before it answered."""


def available_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """The tasks never depend on the number of workers, so neither do the results."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self.jobs = jobs or available_cores()
        self._scheduler = scheduler
        self._executor: Executor | Cluster | None = None
        self._resources = ExitStack()
        self._worked_here_s = 0.0

    def __enter__(self) -> Self:
        if self._scheduler:
            self._executor = self._resources.enter_context(open_cluster(self._scheduler))
        return self

    def __exit__(self, *error: Any) -> None:
        self._executor = None
        self._resources.__exit__(*error)

    def map_briefly(
        self, function: Callable[[Item], Outcome], items: Iterable[Item]
    ) -> Iterator[Outcome]:
        """`map` for a few items of large array work, which is over before processes would pay."""
        if self.jobs == 1 or self._executor:
            yield from self.map(function, items)
            return
        with ThreadPoolExecutor(self.jobs) as threads:
            yield from threads.map(function, items)

    def map(
        self, function: Callable[[Item], Outcome], items: Iterable[Item], at_once: bool = False
    ) -> Iterator[Outcome]:
        """Like the built-in `map`, reading only a few items ahead.

        Unless `at_once`, work starts here: a short job then needs no processes, and those of a
        long one inherit the compiled code that the first task has loaded.
        """
        items = iter(items)
        upcoming: deque[Item] = deque()
        while self._executor is None:
            upcoming.extend(islice(items, 2 - len(upcoming)))
            if not upcoming:
                return
            worth_it = self._worked_here_s > _WORTH_A_POOL_S and len(upcoming) > 1
            if self.jobs > 1 and (at_once or worth_it):
                self._executor = self._resources.enter_context(_local_pool(self.jobs))
                break
            started_s = time.perf_counter()
            outcome = function(upcoming.popleft())
            self._worked_here_s += time.perf_counter() - started_s
            yield outcome
        look_ahead = _CLUSTER_LOOK_AHEAD if self._scheduler else 2 * self.jobs
        pending: deque[Any] = deque()
        try:
            for item in chain(upcoming, items):
                pending.append(self._executor.submit(function, item))
                if len(pending) > look_ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except Exception as error:
            if not isinstance(error, BrokenExecutor) and type(error).__name__ != "KilledWorker":
                raise
            if not self._scheduler:
                self.__exit__(type(error), error, None)  # the next `map` starts a new pool
            raise WorkerLost(
                "A worker process died, most likely for lack of memory; "
                "use fewer --jobs or a smaller grid."
            ) from error


@contextmanager
def _local_pool(jobs: int) -> Iterator[Executor]:
    if sys.platform != "linux":
        # Fork is unsafe here, and spawn would run the caller's script again.
        with ThreadPoolExecutor(jobs) as threads:
            yield threads
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    not_ours = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _prepare_worker)
    try:
        yield pool
    except BaseException:
        for worker in set(multiprocessing.active_children()) - not_ours:
            worker.terminate()
            worker.join(timeout=1)
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _prepare_worker() -> None:
    import multiprocessing

    def stop(*_: Any) -> None:
        discard_unfinished()
        os._exit(1)

    def stop_with_the_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        stop()

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=stop_with_the_parent, daemon=True).start()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads inside BLAS change the last bits, and slow our small matrices down a lot."""
    # SciPy brings its own BLAS, which may be loaded only during the run and then reads this.
    earlier = os.environ.get("OPENBLAS_NUM_THREADS")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        with _blas_libraries(len(sys.modules)).limit(limits=1):
            yield
    finally:
        del os.environ["OPENBLAS_NUM_THREADS"]
        if earlier is not None:
            os.environ["OPENBLAS_NUM_THREADS"] = earlier


@lru_cache(maxsize=1)
def _blas_libraries(n_modules: int) -> Any:
    """Finding them takes longer than a small job, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
