"""The game interface and the rules of the built-in games."""
