"""The errors that reach users as one sentence, without a traceback."""


class SparsebeamError(Exception):
    """A run failed, for example on a full disk. The command exits with 1."""


class InputError(SparsebeamError, ValueError):
    """A config or an input is refused; the message names the cause and the fix. Exit 2."""
