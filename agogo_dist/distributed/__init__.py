"""The only code that imports Ray: the actors, their placement, and the driver."""
