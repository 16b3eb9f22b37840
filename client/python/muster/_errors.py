"""What the package raises. An exception from a user's own source passes through as it is."""


class MusterError(Exception):
    pass


class BadInput(MusterError, ValueError):
    """A key, the data or the model was refused, and no job was made."""


class Unreachable(MusterError, ConnectionError):
    """The coordinator cannot be reached, or turned the caller away."""


class JobFailed(MusterError):
    """The job failed, or was cancelled."""
