"""Computing in 8-bit integers, on an x86 processor that has no bfloat16 instructions.

Checkpoints hold bfloat16, which such a processor has to emulate, and float32 would take twice the memory.
"""

import hashlib
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from sai.core.places import cache_folder

VERSION = 1
BLOCK = 64
"""The number of channels that are mixed. A few are far larger than the rest, which would all be rounded to nothing."""
VALUES_AT_ONCE = 2**18
"""As many as stay in the processor's cache while they are converted."""
MOST_WORKERS = 8


def suits(model: Any) -> bool:
    """Whether integers are faster here, and the model's weights are nearly all in the layers that they serve."""
    if "fbgemm" not in torch.backends.quantized.supported_engines:
        return False
    if _has_bfloat16() or not hasattr(torch, "_make_per_channel_quantized_tensor"):
        return False
    layers = [each for each in model.modules() if type(each) is torch.nn.Linear or isinstance(each, torch.nn.Embedding)]
    return bool(sum(weight.numel() for weight in {layer.weight for layer in layers}) > 0.9 * model.num_parameters())


def convert(model: Any, folder: str) -> None:
    """Give the model integer layers. All else is then computed in float32."""
    checkpoint = Checkpoint(Path(folder))
    layers = {name: layer for name, layer in model.named_modules() if type(layer) is torch.nn.Linear}

    def replace(name: str) -> None:
        layer = layers.pop(name)
        with torch.no_grad():
            model.set_submodule(name, Int8Linear(*checkpoint.rounded(name, layer.weight), layer.bias))

    # Packing a layer takes one thread, so layers are converted side by side.
    threads, engine = torch.get_num_threads(), torch.backends.quantized.engine
    torch.backends.quantized.engine = "fbgemm"
    try:
        pool = ThreadPoolExecutor(min(threads, MOST_WORKERS), initializer=torch.set_num_threads, initargs=(1,))
        with warnings.catch_warnings(action="ignore"), pool:
            list(pool.map(replace, sorted(layers, key=lambda name: -layers[name].weight.numel())))
    finally:
        torch.set_num_threads(threads)
        torch.backends.quantized.engine = engine
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.register_forward_hook(lambda module, inputs, output: output.float())
        else:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()


class Checkpoint:
    """A model's files, and their layers as integers. Those are kept in sai's cache, which halves the next start."""

    def __init__(self, folder: Path) -> None:
        paths = sorted(folder.glob("*.safetensors"))
        self._files = {key: path for path in paths for key in safe_open(path, "pt").offset_keys()}
        identity = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
        self._kept = cache_folder("models", f"int8-{VERSION}-{digest}") if paths else None

    def rounded(self, name: str, weight: Any) -> tuple[Any, Any]:
        """The layer's integers, and the scale of each row."""
        if not self._kept:
            return _rounded(weight)
        path = self._kept / f"{name}.safetensors"
        with suppress(OSError, SafetensorError, KeyError):
            kept = load_file(path)
            return kept["integers"], kept["scales"]
        integers, scales = _rounded(self._mapped_afresh(f"{name}.weight", weight))
        draft = path.with_suffix(f".{os.getpid()}")
        try:
            draft.write_bytes(save({"integers": integers, "scales": scales}))
            draft.replace(path)
        except OSError:  # A full disk only makes the next start as slow as this one.
            draft.unlink(missing_ok=True)
        return integers, scales

    def _mapped_afresh(self, key: str, weight: Any) -> Any:
        """The model maps its files as a whole, so reading its own weights would keep all of them in memory."""
        if key not in self._files:
            return weight
        fresh = safe_open(self._files[key], "pt").get_tensor(key)
        return fresh if fresh.shape == weight.shape and torch.equal(fresh[-1], weight[-1]) else weight


class Int8Linear(torch.nn.Module):  # type: ignore[misc]
    """A linear layer with a scale for each row of its weights and for each token of its input."""

    def __init__(self, integers: Any, scales: Any, bias: Any) -> None:
        super().__init__()
        self._bias = None if bias is None else bias.float()
        self._rotation = _hadamard(integers.shape[1])
        zeros = torch.zeros(len(integers), dtype=torch.long)
        weight = torch._make_per_channel_quantized_tensor(integers, scales.flatten().double(), zeros, 0)
        self._packed = torch.ops.quantized.linear_prepack(weight, None)

    def forward(self, inputs: Any) -> Any:
        """The layer's outputs, in float32."""
        # The kernel has one scale for all its input, so each token is first brought to the same size.
        mixed = _mixed(inputs, self._rotation)
        size = _largest(mixed)
        # Without the last argument, sums overflow on processors that have only AVX2.
        outputs = torch.ops.quantized.linear_dynamic(mixed.div_(size), self._packed, True).mul_(size)
        return outputs if self._bias is None else outputs + self._bias


def _has_bfloat16() -> bool:
    """oneDNN also counts plain AVX-512, on which it emulates them."""
    features = torch.cpu.get_capabilities()
    has_instructions = features.get("avx512_bf16") or features.get("amx_bf16")
    return bool(has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _rounded(weight: Any) -> tuple[Any, Any]:
    rotation, step = _hadamard(weight.shape[1]), max(VALUES_AT_ONCE // weight.shape[1], 1)
    integers, scales = torch.empty(weight.shape, dtype=torch.int8), torch.empty(len(weight), 1)
    for start in range(0, len(weight), step):
        rows = slice(start, start + step)
        mixed = _mixed(weight[rows], rotation)
        scales[rows] = _largest(mixed) / 127
        integers[rows] = mixed.div_(scales[rows]).round_()
    return integers, scales


def _mixed(values: Any, rotation: Any) -> Any:
    """Weights and inputs are rotated alike, which leaves their products as they were."""
    return (values.float().reshape(-1, len(rotation)) @ rotation).view(values.shape)


def _largest(rows: Any) -> Any:
    return rows.abs().amax(-1, keepdim=True).clamp_(min=1e-12)


def _hadamard(channels: int) -> Any:
    """The largest such rotation, up to BLOCK, that divides the channels evenly."""
    rotation = torch.ones(1, 1)
    while len(rotation) < BLOCK and channels % (2 * len(rotation)) == 0:
        rotation = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, rotation)
    return rotation
