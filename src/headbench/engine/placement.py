"""Decides where the weights go and in how many bits, given the memory that is free."""

from dataclasses import dataclass
from typing import Any

import psutil
import torch
from accelerate import infer_auto_device_map
from torch import nn

from headbench.catalogue import DTYPES
from headbench.engine import kernels
from headbench.errors import HeadbenchError, unknown

_WEIGHTS_SHARE = 0.8  # of a device's free memory; activations need the rest
_CPU_BUDGET = 1600  # tokens; larger batches no longer fit the caches, and gain nothing
_GPU_STEP = 2e12  # floating-point operations in one step, so that a key press never waits long

Memory = dict[torch.device, int]  # free bytes, the device that computes first


@dataclass(frozen=True)
class Plan:
    device: torch.device
    """Where the activations live."""
    storage: torch.dtype
    """The precision in which the linear layers' weights are kept."""
    elsewhere: dict[str, torch.device]
    """Modules whose weights are on another device."""
    split: bool = False


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    if device.type == "mps":
        return int(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())
    return int(psutil.virtual_memory().available)


def devices(name: str, local_rank: int | None) -> list[torch.device]:
    """The devices that the user's choice allows, the one that computes first."""
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name in ("auto", "cuda") and present["cuda"] and local_rank is not None:
        return [torch.device("cuda", local_rank % present["cuda"])]
    if name == "auto" and present["cuda"]:
        return [*(torch.device("cuda", index) for index in range(present["cuda"])), torch.device("cpu")]
    if name == "auto":
        return [torch.device("mps" if present["mps"] else "cpu")]
    kind, _, index = name.partition(":")
    if kind not in present or not (index.isdecimal() or name == kind):
        raise unknown("device", name, ["auto", *present])
    if int(index or 0) >= present[kind]:
        raise HeadbenchError(
            f"there is no GPU {name}: torch {torch.__version__} sees {present[kind]} of that kind; "
            "check the driver and torch's build, or use --device cpu"
        )
    return [torch.device("cuda", int(index or 0)) if kind == "cuda" else torch.device(kind)]


def computed_in(dtype: str) -> torch.dtype:
    kind: torch.dtype = getattr(torch, DTYPES[dtype])
    return kind


def plan(skeleton: Any, dtype: str, stored: torch.dtype, memory: Memory) -> Plan:
    """Whole on one device if it fits; else in the checkpoint's 16 bits; else spread by accelerate's map.

    None of these changes a result: 16-bit weights are widened exactly, a layer at a time, as they are used.
    """
    main, compute, split = next(iter(memory)), computed_in(dtype), dtype == "split"
    room = {device: int(free * _WEIGHTS_SHARE) for device, free in memory.items()}
    narrow = min(compute, stored, key=lambda dtype: dtype.itemsize)
    total = sum(parameter.numel() for parameter in skeleton.parameters())
    movable = sum(m.weight.numel() for m in skeleton.base_model.modules() if isinstance(m, kernels.LINEAR))
    fixed = (total - movable) * compute.itemsize  # embeddings and norms stay with the activations
    if split and (table := skeleton.get_output_embeddings().weight) is skeleton.get_input_embeddings().weight:
        fixed += table.numel() * narrow.itemsize  # the unembedding's pieces cannot serve as the embedding
    for storage in (narrow,) if split else (compute, narrow):
        if fixed + movable * storage.itemsize <= room[main]:
            return Plan(main, storage, {}, split)
    needed = fixed + movable * narrow.itemsize
    if fixed < room[main] and needed <= sum(room.values()):
        room[main] -= fixed - (total - movable) * narrow.itemsize
        limits = {"cpu" if device.type == "cpu" else device.index: size for device, size in room.items()}
        mapped = infer_auto_device_map(skeleton, limits, list(skeleton._no_split_modules), dtype=narrow)
        if "disk" not in mapped.values():
            places = {
                name: torch.device(at) if at == "cpu" else torch.device("cuda", at) for name, at in mapped.items()
            }
            return Plan(main, narrow, {name: place for name, place in places.items() if place != main}, split)
    halve = "--dtype bfloat16 (too rough for copying scores), " if narrow.itemsize > 2 else ""
    raise HeadbenchError(
        f"it needs {needed / _WEIGHTS_SHARE / 1e9:.1f} GB, and {sum(memory.values()) / 1e9:.1f} GB is free on "
        f"{', '.join(map(str, memory))}; try {halve}--device auto with more GPUs, or a smaller model"
    )


def place(stock: Any, skeleton: nn.Module, where: Plan, compute: torch.dtype) -> None:
    """Move a model that was read into the CPU's memory to where the plan has it."""

    def home(path: str) -> torch.device:
        inside = (device for name, device in where.elsewhere.items() if f"{path}.".startswith(f"{name}.") or not name)
        return next(inside, where.device)

    kind = kernels.SplitLinear if where.split else kernels.Linear
    kernels.accelerate(stock.base_model, stock.base_model_prefix, kind, home)
    saved = skeleton.state_dict()
    for name, buffer in skeleton.named_buffers():  # constants, which a 16-bit load would have rounded
        if name not in saved:
            stock.get_buffer(name).data = buffer
    stock.to(where.device)
    for parameter in stock.parameters():
        parameter.data = parameter.data.to(compute)
    last = stock.get_output_embeddings()
    stock.set_output_embeddings(kind(last.weight.to(where.storage if where.split else compute), last.bias))


def budget(config: Any, device: torch.device, free: int) -> int:
    """How many token positions to push through a layer at once."""
    width = config.hidden_size
    inner = getattr(config, "intermediate_size", None) or 4 * width
    bytes_a_token = 4 * (3 * inner + (16 + config.num_hidden_layers) * width)
    wanted = _CPU_BUDGET if device.type == "cpu" else min(_GPU_STEP / (8 * width**2 + 6 * width * inner), 2**15)
    return int(max(64, min(wanted, free // 2 // bytes_a_token)))
