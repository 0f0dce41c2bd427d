"""The `sparsebeam` command: its subcommands, messages and exit status."""

import gc
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from sparsebeam_cli.cli.progress import bars_cleared
from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.io.atomic import discard_unfinished
from sparsebeam_cli.version import __version__

# Each is the function of that name in the module of that name.
COMMANDS = (
    "localize",
    "plot",
    "report",
    "diff",
    "export",
    "listen",
    "init",
    "info",
    "csm",
    "simulate",
    "compare",
    "path",
    "rerun",
    "schema",
)
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"sparsebeam_cli.cli.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SparsebeamError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except MemoryError:
            click.echo("Error: Out of memory; use a smaller grid or fewer frequencies.", err=True)
            ctx.exit(1)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except OSError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(128 + signal.SIGINT)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with bars_cleared():
            click.echo(prefix + record.getMessage(), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="sparsebeam")
@click.pass_context
def main(context: click.Context) -> None:
    """Find where sound comes from, and how loud it is, in microphone array recordings."""
    logger, handler = logging.getLogger("sparsebeam"), _ToStandardError()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    context.call_on_close(lambda: logger.removeHandler(handler))


def _stop(number: int, _: Any) -> None:
    """Not by an exception, which is lost if it comes inside one of h5py's or fork's callbacks."""
    discard_unfinished()
    if sys.stderr.isatty():
        with suppress(OSError):  # the terminal may have hung up
            os.write(2, b"\x1b[?25h\n")  # the progress bar hides the cursor
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # This takes the closed descriptor too, which would otherwise go to a result file.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a code page lacks most letters


def _give_up_on_stdout() -> None:
    """What could not be written would be tried again at exit, with a second message."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run() -> None:
    """The entry point: all that changes the process as a whole stands here."""
    # Before NumPy loads. The cores are used across frequencies and files instead.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # or it reads every installed package's records
    _prepare_streams()
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as in a background job, or under nohup
            signal.signal(number, _stop)
    sys.setswitchinterval(3e-4)  # or the thread that hashes would mostly wait for the imports
    # Imports allocate many lasting objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    try:
        main(prog_name="sparsebeam")
    except OSError as error:  # of --help and --version, which print before any command runs
        sys.exit(f"Error: {error}")
    finally:
        _give_up_on_stdout()
        gc.freeze()  # nor need it scan them once more on the way out
