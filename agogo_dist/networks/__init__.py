"""Policy-value networks: architectures, losses, tracing and ONNX export."""
