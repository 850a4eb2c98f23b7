"""The learner role: gradient steps, optimizers and the EMA of the weights."""
