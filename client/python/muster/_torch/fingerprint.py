"""A digest of what a model and its functions compute, apart from what a checkpoint holds."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import torch


def fingerprint(models: list[Any], functions: list[Any]) -> str:
    """Each is an exported program or a scripted module. The `models` share their parameters."""
    tensors = [each for each in models[0].parameters() if not each.requires_grad]
    for program in [*models, *functions]:
        tensors += getattr(program, "constants", {}).values()
    for program in functions:
        tensors += program.state_dict.values()
    digest = hashlib.sha256()
    for program in [*models, *functions]:
        digest.update("".join(_code_of(program)).encode())
    for tensor in tensors:
        if isinstance(tensor, torch.Tensor):
            flat = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
            digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _code_of(program: Any) -> Iterator[str]:
    if isinstance(program, torch.jit.ScriptModule):
        # Without the places in the source, and the numbers that tell alike classes apart.
        yield re.sub(r"___torch_mangle_\d+\.| # .*", "", str(program.inlined_graph))
    else:
        yield from (getattr(part, "code", "") for part in program.graph_module.modules())
