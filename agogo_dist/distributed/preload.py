"""What the actors share through the fork server. Importing this module loads it."""

import os

import numpy as np
import ray._private.workers.default_worker  # noqa: F401
import torch
from numba.core.registry import cpu_target

import agogo_dist.distributed.actors
import agogo_dist.evaluation.evaluator
import agogo_dist.learner.learner  # noqa: F401

cpu_target.target_context.refresh()  # the first call of a compiled function would do it

# A user's code may draw from the global generators.
os.register_at_fork(after_in_child=np.random.seed)
os.register_at_fork(after_in_child=torch.default_generator.seed)
