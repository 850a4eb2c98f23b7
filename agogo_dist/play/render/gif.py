"""A game as an animated GIF."""

import io
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from agogo_dist.games.game import Game
from agogo_dist.games.go import Go
from agogo_dist.play.render.board_view import BoardView, apply_komi, create_board_views
from agogo_dist.storage.game_reader import StoredGame

WIDTH, CAPTION_HEIGHT, SCALE = 420, 36, 2  # frames are supersampled by SCALE
BACKGROUND, FOREGROUND, HIGHLIGHT = "#f6f5f1", "#22262e", "#2fb383"
# The board, then an empty cell and each player's stone
COLOURS = {
    "points": ("#e0b669", None, "#1b1d22", "#fbfaf6"),
    "cells": ("#d9dee8", "#f4f6fa", "#27304a", "#f08a3c"),
    "columns": ("#2a56c6", BACKGROUND, "#e5484d", "#f7c948"),
}
FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSansMono.ttf")


def render_gif(game: Game, stored: StoredGame, seconds_per_move: float) -> bytes:
    game, moves = apply_komi(game, stored.komi), stored.moves
    views = create_board_views(game, moves)
    captions = ["start", *(f"{number}. {move}" for number, move in enumerate(moves, 1))]
    captions[-1] += f"  -  {_describe_outcome(game, stored, views[-1])}"
    last_cells = [None, *(view.moves.get(move) for view, move in zip(views, moves, strict=False))]
    font = ImageFont.truetype(FONT, 15 * SCALE)
    boards = [
        _render_grid(view, last) if view.stones else _render_text(view, font)
        for view, last in zip(views, last_cells, strict=True)
    ]
    caption_width = round(font.getlength(f" {captions[-1]} "))
    width = max(WIDTH * SCALE, caption_width, *(board.width for board in boards))
    height = max(board.height for board in boards) + CAPTION_HEIGHT * SCALE
    frames = []
    for board, caption in zip(boards, captions, strict=True):
        frame = Image.new("RGB", (width, height), BACKGROUND)
        frame.paste(board.convert("RGB"), ((width - board.width) // 2, 0))
        middle = width / 2, height - CAPTION_HEIGHT * SCALE / 2
        ImageDraw.Draw(frame).text(middle, caption, FOREGROUND, font, anchor="mm")
        frames.append(frame.reduce(SCALE).quantize(64, dither=Image.Dither.NONE))
    durations = [round(1000 * seconds_per_move)] * (len(frames) - 1) + [3000]
    file = io.BytesIO()
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def _describe_outcome(game: Game, stored: StoredGame, end: BoardView) -> str:
    winner = "first" if stored.result > 0 else "second"
    text = f"{winner} player wins" if stored.result else "a draw"
    # A match of Go may be scored with dead stones removed, which the last view does not count.
    is_go_match = isinstance(game, Go) and stored.komi is None
    if end.margin is not None and not is_go_match:
        text += f" by {end.margin:g}"
    return f"{text}, komi {game.config.komi:g}" if isinstance(game, Go) else text


def _render_grid(view: BoardView, last: int | None) -> Image.Image:
    assert view.stones
    (board, *stones), rows, columns = COLOURS[view.style], len(view.stones), len(view.stones[0])
    cell_size = WIDTH * SCALE / (max(rows, columns) + 0.4)
    size = round(cell_size * (columns + 0.4)), round(cell_size * (rows + 0.4))
    image = Image.new("RGB", size, board)
    draw = ImageDraw.Draw(image)
    xs = [cell_size * (column + 0.7) for column in range(columns)]
    ys = [cell_size * (rows - row - 0.3) for row in range(rows)]
    if view.style == "points":
        for line in [(x, ys[0], x, ys[-1]) for x in xs] + [(xs[0], y, xs[-1], y) for y in ys]:
            draw.line(line, "#5c4716", SCALE)
    for cell in range(rows * columns):
        centre = xs[cell % columns], ys[cell // columns]
        if colour := stones[view.stones[cell // columns][cell % columns]]:
            draw.circle(centre, cell_size * (0.47 if view.style == "points" else 0.42), colour)
        if cell == last:
            draw.circle(centre, cell_size * 0.12, HIGHLIGHT)
    return image.quantize(8)


def _render_text(view: BoardView, font: ImageFont.FreeTypeFont) -> Image.Image:
    margin = 20 * SCALE
    *_, width, height = ImageDraw.Draw(Image.new("1", (1, 1))).textbbox((0, 0), view.text, font)
    image = Image.new("RGB", (int(width) + 2 * margin, int(height) + 2 * margin), BACKGROUND)
    ImageDraw.Draw(image).text((margin, margin), view.text, FOREGROUND, font)
    return image.quantize(16)
