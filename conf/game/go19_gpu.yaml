# @package _global_
# 19 x 19 Go. The network is that of go9_gpu, so run.init can start from one.
defaults: [go9_gpu]

game:
  size: 19

suggested:
  selfplay: { games: 64, full_share: 0.25 }
  learner: { batch_size: 512 }
  gate: { pairs: 32, simulations: 2 }
