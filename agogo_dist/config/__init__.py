"""The settings of a run: schema, defaults and resolution. Nothing here imports torch."""
