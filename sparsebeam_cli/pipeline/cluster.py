"""Tasks on a dask cluster, with one sentence for each way in which dask would wait or mislead."""

import logging
import pkgutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.version import __version__

_CONNECT_TIMEOUT_S = 10
_WORKER_TIMEOUT_S = 30  # a worker that has died is back within seconds
_LOOK_EVERY_S = 1
_VERSION = "sparsebeam_cli.version:__version__"


class ClusterError(SparsebeamError):
    """No task can run, so a batch does not go on to its next file."""


@dataclass(frozen=True)
class Cluster:
    client: Any
    address: str

    def submit(self, function: Callable[[Any], Any], item: Any) -> "_Task":
        with self.explaining():
            future = self.client.submit(_in_version, __version__, function, item, pure=False)
        return _Task(self, future)

    def check(self) -> int:
        """The number of workers, once they and the scheduler are known to have this version."""
        try:
            if self.client.status != "running":
                raise OSError
            # By a function of the standard library, which runs where the package is missing too.
            versions = self.client.run(pkgutil.resolve_name, _VERSION, on_error="return")
            try:
                versions[self.address] = self.client.run_on_scheduler(
                    pkgutil.resolve_name, _VERSION
                )
            except ImportError as error:
                versions[self.address] = error
        except (OSError, CancelledError, RuntimeError):
            raise ClusterError(
                f"The dask scheduler at {self.address} no longer answers; start it and run again, "
                "which keeps a batch's finished results."
            ) from None
        for address, version in versions.items():
            who = f"The dask {'scheduler' if address == self.address else 'worker'} at {address}"
            if isinstance(version, ImportError):
                raise ClusterError(f"{who} lacks sparsebeam; install version {__version__} there.")
            if isinstance(version, str):  # any other error is that of a worker that has just died
                _refuse_unless(version, __version__, who)
        return len(versions) - 1

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Where the cluster itself is at fault, that is said in place of dask's own error."""
        try:
            yield
        except (Exception, CancelledError):
            self.check()
            raise


@dataclass(frozen=True)
class _Task:
    cluster: Cluster
    future: Any

    def result(self) -> Any:
        staffed_s = time.monotonic()
        while True:
            with self.cluster.explaining(), suppress(TimeoutError):
                return self.future.result(timeout=_LOOK_EVERY_S)
            if self.cluster.check():
                staffed_s = time.monotonic()
            elif time.monotonic() - staffed_s > _WORKER_TIMEOUT_S:
                raise ClusterError(
                    f"The dask scheduler at {self.cluster.address} has had no worker for "
                    f"{_WORKER_TIMEOUT_S:g} s; start one with `dask worker`, and run again."
                )


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs dask; install sparsebeam's `cluster` extra.") from None
    # They log a traceback for every lost connection.
    loggers = map(logging.getLogger, ("distributed", "distributed.client"))
    levels = {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        try:
            client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError):
            fault = f"No dask scheduler answers at {address}; check the address."
            raise InputError(fault) from None
        with client:
            cluster = Cluster(client, address)
            try:
                cluster.check()
            except ClusterError as error:
                raise InputError(str(error)) from None
            yield cluster
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _in_version(version: str, function: Callable[[Any], Any], item: Any) -> Any:
    """Runs on a worker, which may have joined since the last check."""
    _refuse_unless(pkgutil.resolve_name(_VERSION), version, "A dask worker")
    return function(item)


def _refuse_unless(found: str, wanted: str, who: str) -> None:
    if found != wanted:
        raise ClusterError(
            f"{who} has sparsebeam {found}, whose results can differ; install {wanted} there."
        )
