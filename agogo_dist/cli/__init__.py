"""The `agogo` command, and the display of a run."""
