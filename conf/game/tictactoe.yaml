# @package _global_
game:
  name: tictactoe

suggested:
  selfplay:
    opening_moves: 6 # strong play alone reaches few distinct positions
