"""Go-specific play: the GTP server and client, SGF, time control and dead stone removal."""
