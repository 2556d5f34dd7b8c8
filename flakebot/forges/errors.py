"""What can go wrong with a forge, sorted by what the caller should do about it."""


class ForgeError(Exception):
    """The message names the request and the forge's answer, and never holds a token."""

    status: int | None = None
    """The reply's HTTP status, if there was a reply."""


class RetryLater(ForgeError):
    """An outage or a rate limit. A write may have happened all the same: look before repeating it."""

    def __init__(self, message: str, after: float = 10.0) -> None:
        super().__init__(message)
        self.after = after


class RateLimited(RetryLater):
    """The forge asked for a pause. Until it is over, the client sends nothing with that credential."""


class BadCredentials(RetryLater):
    """The token is wrong or has expired. Work should wait for the operator to replace it."""


class Refused(ForgeError):
    """The forge understood and said no. Asking again will not help."""


class NotFound(Refused):
    """It does not exist, has expired, or is hidden from this token."""


class TooLarge(Refused):
    """A download went past its limit, and nothing was kept."""


class Moved(Refused):
    """A redirect, as after a repository is renamed. The request was not carried out."""

    def __init__(self, request: str, location: str) -> None:
        super().__init__(f"{request}: moved to {location}; use the new address or name")
        self.location = location


class Unsupported(ForgeError):
    """This forge, this version of it, or this kind of credential has no such feature."""


class BadSignature(Exception):
    """A webhook delivery that was not signed with our secret."""


class MalformedPayload(Exception):
    """A well-signed delivery whose body is not what its event promises."""
