"""The self-play worker role: batched games, recorded as trajectories."""
