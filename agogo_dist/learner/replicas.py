"""The collective operations of data-parallel learner replicas, through torch.distributed."""

import ipaddress
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta

import psutil
import torch
from torch import Tensor, distributed

from agogo_dist.utils.errors import AgogoError

TIMEOUT = timedelta(days=1)
"""In effect none: the driver restarts all replicas when one fails or hangs."""
PEER_FAILURE_SECONDS = 5.0
"""The delay of a collective's error, so that the replica that caused it reports first."""


Rendezvous = str | tuple[str, int]
"""The path of a `FileStore`, or the host and the port of a `TCPStore`."""


class ReplicaGroup:
    """Rank 0 is the leader. A group of one opens no socket, and creates no process group."""

    def __init__(self, rank: int = 0, size: int = 1, device: torch.device | None = None) -> None:
        self.rank, self.size, self._device = rank, size, device or torch.device("cpu")
        self._listener_fd: int | None = None

    def open_rendezvous(self, host: str, temp_directory: str) -> Rendezvous:
        """For the leader, whose IP address is `host`."""
        rendezvous: Rendezvous
        if _is_loopback(host):  # a `TCPStore` would query DNS for the name of that address
            rendezvous = f"{temp_directory}/group-{secrets.token_hex(8)}"
        else:  # given no socket, a `TCPStore` would listen on every interface
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, 0), family=family, backlog=self.size)
            rendezvous, self._listener_fd = (host, listener.getsockname()[1]), listener.detach()
        self.set_rendezvous(host, rendezvous)
        return rendezvous

    def set_rendezvous(self, host: str, rendezvous: Rendezvous) -> None:
        """`host` is this replica's own IP address. The first collective connects."""
        self._host, self._rendezvous = host, rendezvous

    def broadcast_values(self, values: Sequence[float]) -> list[float]:
        """The leader's `values`, whatever the length of the others'."""
        if self.size == 1:
            return [*values]
        length = torch.tensor([len(values)], device=self._device)
        self._run_collective(distributed.broadcast, length, src=0)
        if not length.item():
            return []
        values = [0.0] * int(length.item()) if self.rank else values
        tensor = torch.tensor(values, dtype=torch.float64, device=self._device)
        self._run_collective(distributed.broadcast, tensor, src=0)
        return tensor.tolist()

    def is_true_for_all(self, condition: bool) -> bool:
        return not self.compute_mean(torch.tensor([1.0 - condition], device=self._device)).item()

    def compute_mean(self, tensor: Tensor) -> Tensor:
        """Over the replicas, each of which gets the same result."""
        if self.size == 1:
            return tensor
        total = tensor.clone(memory_format=torch.contiguous_format)
        self._run_collective(distributed.all_reduce, total)
        return total.div_(self.size)

    @torch.no_grad()
    def broadcast_parameters(self, parameters: Iterable[Tensor]) -> None:
        parameters = [*parameters]
        flat = _flatten_tensors(parameters)
        self._run_collective(distributed.broadcast, flat, src=0)
        for parameter, values in zip(parameters, _split_like(flat, parameters), strict=True):
            parameter.copy_(values)

    def average_gradients(self, parameters: Iterable[Tensor]) -> None:
        """A parameter that no replica's forward pass used keeps the gradient None."""
        parameters = [parameter for parameter in parameters if parameter.requires_grad]
        is_used = torch.tensor([float(each.grad is not None) for each in parameters])
        tensors = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        tensors.append(is_used.to(self._device))
        *means, use_rates = _split_like(self.compute_mean(_flatten_tensors(tensors)), tensors)
        for index, parameter in enumerate(parameters):
            if parameter.grad is not None or use_rates[index]:
                parameter.grad = tensors[index].copy_(means[index])

    def _run_collective(self, collective: Callable, tensor: Tensor, **options: int) -> None:
        try:
            if not distributed.is_initialized():
                self._create_process_group()
            collective(tensor, **options)
        except RuntimeError as error:
            time.sleep(PEER_FAILURE_SECONDS)
            raise AgogoError(f"the connection to another learner replica failed: {error}") from None

    def _create_process_group(self) -> None:
        """It waits for every replica. Without an interface, gloo would use the host name's."""
        backend = "nccl" if self._device.type == "cuda" else "gloo"
        variable = f"{backend.upper()}_SOCKET_IFNAME"
        if variable not in os.environ or _is_loopback(self._host):
            os.environ[variable] = _find_interface(self._host, variable)
        distributed.init_process_group(
            backend,
            store=self._create_store(),
            rank=self.rank,
            world_size=self.size,
            timeout=TIMEOUT,
        )

    def _create_store(self) -> distributed.Store:
        if isinstance(self._rendezvous, str):
            return distributed.FileStore(self._rendezvous, self.size)
        host, port = self._rendezvous
        return distributed.TCPStore(
            host, port, is_master=not self.rank, timeout=TIMEOUT, master_listen_fd=self._listener_fd
        )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):  # Ray's address of a node may be a name
        return ipaddress.ip_address(host).is_loopback
    return False


def _find_interface(host: str, variable: str) -> str:
    own = {info[4][0] for info in socket.getaddrinfo(host, None)}
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address in own for each in addresses):
            return name
    raise AgogoError(f"no network interface has this node's address, {host}: set {variable}")


def _flatten_tensors(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _split_like(flat: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]
