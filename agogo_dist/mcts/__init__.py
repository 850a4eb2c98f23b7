"""Batched Monte Carlo tree search (MCTS), with PUCT or Gumbel selection at the root."""
