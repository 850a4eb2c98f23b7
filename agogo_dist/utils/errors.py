"""The base exception of the library."""


class AgogoError(Exception):
    """An error that the user can fix. Commands print its message and no traceback."""
