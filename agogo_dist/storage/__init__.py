"""Persistent storage: run directories, their mirrors, model files and game files."""
