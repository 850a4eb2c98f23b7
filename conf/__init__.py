"""Hydra config groups, installed as `agogo_dist.conf`."""
