"""The inference server role: leaf batching, backends, transport and the prediction cache."""
