"""The cause of a failed call to an actor."""

from ray.exceptions import ActorUnavailableError, RayError, RayTaskError

from agogo_dist.utils.errors import AgogoError


def get_cause(error: BaseException) -> BaseException:
    while isinstance(error, RayTaskError):
        error = error.cause
    return error


def is_rule_error(error: RayError) -> bool:
    """Whether a game's rules raised the error, which a restart cannot fix."""
    remote_traceback = str(error)
    return isinstance(get_cause(error), AgogoError) and "/agogo_dist/games/" in remote_traceback


def describe_error(error: BaseException) -> str:
    cause = get_cause(error)
    if isinstance(cause, AgogoError):
        return str(cause)
    if isinstance(cause, ActorUnavailableError):
        return "its process died, or its node cannot be reached"
    if "connection error code 2. End of file" in str(cause):
        return "its process was killed or crashed, perhaps for lack of memory"
    if isinstance(cause, RayError):
        return str(cause).strip().splitlines()[-1][:400]
    return f"{type(cause).__name__}: {cause}"
