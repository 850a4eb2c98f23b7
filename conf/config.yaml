# Holds only what the user chooses. Every other setting follows from the game and the hardware:
# `python -m agogo_dist.launch --cfg` prints them, and docs/settings.md explains them.
defaults:
  - game: null # connect4 for a new run; a resumed run keeps its own
  - net: null
  - search@presets.search: null # separate from the user's keys, which persist if it changes
  - learner@presets.learner: null
  - _self_

run: {}
