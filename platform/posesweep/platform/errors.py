class UsageError(ValueError):
    """A request that the user can fix; the message names the cause."""


class NoSuchStudyError(UsageError):
    pass


class StorageError(OSError):
    """Storage failed. That is no fault of the trial, which goes on from its last checkpoint."""


class ServiceError(RuntimeError):
    """The cluster or the ledger was lost. The study can be resumed once it is back."""
