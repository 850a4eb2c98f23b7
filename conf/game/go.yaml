# @package _global_
game:
  name: go

suggested:
  selfplay:
    opening_moves: 4
    full_share: 0.33
    decided_at: 0.9
