"""Boards, games and search trees as data for the page, as GIF and as DOT."""
