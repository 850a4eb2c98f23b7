# @package _global_
# 9 x 9 Go for one GPU or more, and a run of hours.
defaults: [go]

game:
  size: 9

suggested:
  net: { kind: resnet, blocks: 8, width: 96 }
  search: { simulations: 96 }
  selfplay: { games: 256, cheap_simulations: 16 }
  buffer: { window: 250_000, growth: 0.25, megabytes: 8192 }
  learner: { learning_rate: 0.004 }
