"""Process setup and error handling, shared by all of the project's commands."""

import errno
import io
import logging
import os
import re
import signal
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from funny_runtime.cli.console import print_stderr, redirect_to_devnull
from funny_runtime.errors import FunnyError
from funny_runtime.utils.extras import format_install_hint

EXIT_CHECK_FAILED = 1  # Rows were rejected, or a benchmark regressed.
EXIT_ERROR = 2
EXIT_BROKEN_PIPE = 141  # The status that a shell reports for SIGPIPE.
CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}

# Worker threads take the GIL between batches. The default of 5 ms is several batches long.
_SWITCH_INTERVAL_SECONDS = 0.0001


def run_command(load_command: Callable[[], click.Command], expand_globs: bool = True) -> NoReturn:
    """Run a command with the process's arguments, and exit with its status.

    Args:
        load_command: Does the slow imports. It is called after the signal handlers are installed.
        expand_globs: On Windows, expand wildcards, `~` and environment variables in arguments.
    """
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)
        if signal_number and signal.getsignal(signal_number) != signal.SIG_IGN:  # Respect nohup.
            # SystemExit unwinds the stack, which removes temporary files.
            signal.signal(signal_number, lambda number, _frame: sys.exit(128 + number))
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    _reopen_standard_streams()
    for package in ("funny_runtime", "funny_train", "funny_export"):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).addHandler(_StderrHandler())
    with _exit_on_error([]):
        command = load_command()
    _ErrorHandlingCommand(command).main(prog_name=command.name, windows_expand_args=expand_globs)


class _ErrorHandlingCommand(click.Command):
    """Handles a command's errors before `click.Command.main` maps them to exit status 1."""

    def __init__(self, command: click.Command) -> None:
        super().__init__(command.name)
        self._command = command
        self._parameters: list[click.Parameter] = []

    def make_context(
        self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any
    ) -> click.Context:
        with _exit_on_error([]):
            if not extra.get("resilient_parsing"):  # Shell completion parses incomplete commands.
                self._parameters = _reject_repeated_options(self._command, args)
            return self._command.make_context(info_name, args, parent, **extra)

    def invoke(self, ctx: click.Context) -> None:
        with _exit_on_error(self._parameters):
            try:
                self._command.invoke(ctx)
            finally:
                sys.stdout.flush()


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_stderr(record.getMessage())


def _reject_repeated_options(command: click.Command, args: list[str]) -> list[click.Parameter]:
    """Exit if a single-value option is repeated, and return the selected command's parameters."""
    context = click.Context(command, resilient_parsing=True)
    context.help_option_names = []  # Otherwise click caches a help option without `-h`.
    _, remaining_args, occurrences = command.make_parser(context).parse_args(list(args))
    options = (option for option in occurrences if isinstance(option, click.Option))
    for option, count in Counter(options).items():
        if count > 1 and not (option.multiple or option.is_flag or option.count):
            names = "/".join(option.opts)
            _exit_with_error(f"{names} was given {count} times; {command.name} accepts it once")
    subcommands = command.commands if isinstance(command, click.Group) else {}
    if remaining_args and remaining_args[0] in subcommands:
        return _reject_repeated_options(subcommands[remaining_args[0]], remaining_args[1:])
    return command.params


@contextmanager
def _exit_on_error(parameters: list[click.Parameter]) -> Iterator[None]:
    """Turn an expected exception into a message and an exit status, without a traceback."""
    try:
        yield
    except click.ClickException as error:
        usage = io.StringIO()
        error.show(usage)
        print_stderr(usage.getvalue().rstrip())
        sys.exit(EXIT_ERROR)
    except OSError as error:
        is_broken_pipe = _is_broken_pipe(error)
        redirect_to_devnull(sys.stdout)
        if is_broken_pipe:
            sys.exit(EXIT_BROKEN_PIPE)
        if error.errno == errno.EBADF and sys.__stdout__ is None:
            _exit_with_error("standard output: it is closed")
        message = error.strerror or str(error)
        _exit_with_error(f"{error.filename}: {message}" if error.filename else message)
    except ModuleNotFoundError as error:
        _exit_with_error(format_install_hint(error))
    except MemoryError:
        _exit_with_error("out of memory")
    except FunnyError as error:
        _exit_with_error(_append_option_hint(str(error), parameters))


def _is_broken_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as EINVAL, without a filename."""
    if sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None:
        return stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return isinstance(error, BrokenPipeError)


def _append_option_hint(message: str, parameters: list[click.Parameter]) -> str:
    """Append the option for each Python parameter that `message` names.

    A name matches as `name=`, in backticks, or bare if it contains an underscore.
    """
    matches = re.findall(r"`(\w+)`|\b(\w+)=|\b(\w+_\w+)", message)
    names = {"".join(groups) for groups in matches}
    hints = [
        f"{flag} {parameter.metavar or ''}".rstrip()
        for parameter in parameters
        for flag in parameter.opts
        if flag.startswith("--") and names & {parameter.name, flag[2:].replace("-", "_")}
    ]
    return f"{message} (command line: {', '.join(hints)})" if hints else message


def _reopen_standard_streams() -> None:
    """Reopen closed standard streams, so that no other file is assigned their descriptors."""
    if sys.stdin is None:
        os.open(os.devnull, os.O_RDONLY)
    # Read-only, so that writing a result fails instead of discarding it.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _exit_with_error(message: str) -> NoReturn:
    print_stderr("error: " + " ".join(message.splitlines()))
    sys.exit(EXIT_ERROR)
