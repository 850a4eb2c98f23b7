"""A built-in game with planes of your own: Connect Four, where the network sees only the stones.

python -m agogo_dist.launch game=custom game.path=examples/bare_connect4.py game.columns=8
"""

from agogo_dist.games.in_a_row import ConnectFour, stone_at, to_move


class BareConnectFour(ConnectFour):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.encoding = self.encoding.with_planes(2, binary=2)

    @staticmethod
    def observe(state, planes):
        _, rows, columns = planes.shape
        for row in range(rows):
            for column in range(columns):
                stone = stone_at(state, row, column)
                if stone:
                    planes[int(stone != 1 + to_move(state)), row, column] = 1
