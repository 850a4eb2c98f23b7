"""The replay buffer role: a window of positions, sampling and the rate limiter."""
