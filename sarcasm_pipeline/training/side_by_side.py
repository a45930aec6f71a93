"""How many of a study's runs to train at once on this machine.

It goes by estimates and by the free memory, and never by a clock.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from sarcasm_pipeline.core.device import free_memory
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.plan import Plan

# Rough figures, for one core
_OPERATIONS_A_SECOND = 20e9
_SECONDS_A_STEP = 0.002  # Besides its arithmetic
_LEAST_SECONDS = 25  # Of all the runs together. Below that, starting processes costs more than it saves.
# What a process holds
_LIBRARIES = 700 * 10**6  # Or CUDA's context
_BYTES_A_POST = 1500  # Of the index
_BYTES_A_PARAMETER = 4 * 13  # Weights, gradients, two moments and the best epoch; and a checkpoint's two copies
_BYTES_A_STATE = 4 * 2  # Each number that a batch's forward pass keeps, and its gradient
_USABLE = 0.8  # Of the free memory


@dataclass(frozen=True)
class _Cost:
    seconds: float
    host: int  # Bytes, apart from what lies on the device
    device: int


def runs_at_once(plans: Sequence[Plan], device: torch.device, memory: int | None) -> int:
    """For a run of each of `plans`. On a GPU they share it: one small head leaves most of it idle."""
    if any(plan.settings.tune_blocks or plan.start for plan in plans):
        return 1  # An encoder's blocks keep a whole device busy, and a correction takes no time.
    if (most := min(len(plans), torch.get_num_threads())) < 2:
        return 1
    free = free_memory(device)
    costs = {plan: _cost(plan, free // 2 if memory is None else memory) for plan in set(plans)}
    if sum(costs[plan].seconds for plan in plans) < _LEAST_SECONDS:
        return 1
    host, held = max(cost.host for cost in costs.values()), max(cost.device for cost in costs.values())
    if device.type == "cuda":
        fitting = min(free / (held + _LIBRARIES), free_memory(torch.device("cpu")) / (host + held))
    else:
        fitting = free / (host + held)
    return max(1, min(most, int(_USABLE * fitting)))


def _cost(plan: Plan, most_resident: int) -> _Cost:
    cache, settings, inputs = plan.cache, plan.settings, plan.record.inputs
    with torch.random.fork_rng(devices=[]):
        weights = list(Model(plan.recipe.head.type, inputs, settings).parameters())
    parameters = sum(one.numel() for one in weights)
    shards = [[cache.path.parent / name for name in cache.streams[one.stream].shards] for one in inputs]
    sizes = [sum(path.stat().st_size for path in of if path.is_file()) for of in shards]
    posts, train = len(cache.dataset.posts), plan.record.counts["train"]["posts"]
    length = max(size / (2 * one.width * posts) for size, one in zip(sizes, inputs, strict=True))
    vectors = max(1.0, length) if settings.tokens else 1.0  # Of a post, in its longest stream
    steps = settings.epochs * math.ceil(train / settings.batch_size)
    seconds = steps * _SECONDS_A_STEP + 6 * parameters * vectors * train * settings.epochs / _OPERATIONS_A_SECOND
    # Each matrix keeps, for each vector, at most as many numbers as its longer side has; padding may double that.
    outputs = sum(math.prod(one.shape[:-2]) * max(one.shape[-2:]) for one in weights if one.dim() > 1)
    states = min(settings.batch_size, train) * vectors * 2 * outputs
    held = parameters * _BYTES_A_PARAMETER + int(states) * _BYTES_A_STATE + min(sum(sizes), most_resident)
    return _Cost(seconds, _LIBRARIES + posts * _BYTES_A_POST, held)
