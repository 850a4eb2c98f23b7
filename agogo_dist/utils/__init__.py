"""Errors, files, memory and user code: helpers that do not depend on games."""
