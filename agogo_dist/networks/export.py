"""Exports a network to ONNX, and validates the result against torch."""

import logging
import warnings

import numpy as np
import torch
from torch import nn

from agogo_dist.games.encoding import Encoding
from agogo_dist.networks.outputs import NamedOutputs
from agogo_dist.utils.errors import AgogoError

TOLERANCE = 1e-3


def export_onnx(
    net: nn.Module, encoding: Encoding, observations: np.ndarray, metadata: dict[str, str]
) -> tuple[bytes, float]:
    """Returns the file, and its largest error on float32 `observations` at three batch sizes."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401  torch's exporter needs it
    except ImportError:
        raise AgogoError("export needs ONNX: pip install onnxruntime onnxscript") from None
    net, example = NamedOutputs(net, encoding), torch.tensor(observations[:2])
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        try:
            program = torch.onnx.export(
                net,
                (example,),
                input_names=["observations"],
                output_names=list(net(example)),
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise AgogoError(f"torch cannot export this network: {cause}") from None
        assert program is not None
        program.model.metadata_props.update(metadata)
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, which contain local paths
        content = program.model_proto.SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        errors = [
            np.abs(actual - expected.numpy()).max()
            for batch in (observations[:1], observations[:7], observations)
            for actual, expected in zip(
                session.run(None, {"observations": batch}),
                net(torch.tensor(batch)).values(),
                strict=True,
            )
        ]
    if not (max_error := float(np.max(errors))) <= TOLERANCE:
        raise AgogoError(f"ONNX Runtime differs from torch by {max_error:.2g}; nothing was written")
    return content, max_error
