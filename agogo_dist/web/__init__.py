"""The web page of `agogo serve`: a dashboard and a board."""
