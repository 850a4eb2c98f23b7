"""What a built-in network declares to the learner and to the inference backends."""

from torch import nn


class Network(nn.Module):
    """A subclass is constructed as `Class(encoding, config)`. The flags enable optimizations."""

    is_capturable = False  # supports a cast to bf16 and CUDA graph capture
    is_convolutional = False  # runs in the channels-last memory format
    is_quantizable = False  # runs in int8, given `get_int8_heads`

    def get_boundary_layers(self) -> tuple[nn.Module, nn.Module]:
        """The input and output layers. AdamW trains these, and Muon all other matrices."""
        raise NotImplementedError

    def get_int8_heads(self) -> list[nn.Module]:
        """The head layers that read quantized activations, in order. The last outputs floats."""
        raise NotImplementedError
