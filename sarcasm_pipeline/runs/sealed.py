"""A run's files that carry their own checksum, so that a changed bit is an error and never another result."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from sarcasm_pipeline.core.files import atomic, check_format, json_digest, write_document

_SEAL = "sha256"
FIRST_SEALED = 3  # The first format of runs that has these checksums


def write_record(path: Path, version: int, body: Mapping[str, Any]) -> None:
    write_document(
        path, "run", version, {**body, _SEAL: json_digest({"format": "sarc-run", "version": version, **body})}
    )


def read_record(path: Path, newest: int) -> tuple[int, dict[str, Any]]:
    """The format's version, and the rest. Raises ValueError, KeyError or TypeError if the file is damaged."""
    document = json.loads(path.read_bytes())
    document = document if isinstance(document, dict) else {}
    seal, version = document.pop(_SEAL, None), document.get("version")
    if isinstance(version, int) and version > newest:
        # A later format may be sealed in another way. But a digit that undoes a seal of ours was one of ours.
        ours = (json_digest({**document, "version": one}) for one in range(FIRST_SEALED, newest + 1))
        whole = version > 9 or seal not in ours
    else:
        whole = seal == json_digest(document) if seal is not None or version not in (None, 1, 2) else True
    if not whole:
        raise ValueError("its checksum does not match")
    check_format(path, document, "run", newest)
    del document["format"]
    return document.pop("version"), document


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    own, storages = {}, set()
    for name, tensor in tensors.items():
        storage = tensor.untyped_storage()  # safetensors refuses tensors that share one, as tied weights do.
        shared = storage.data_ptr() in storages or storage.nbytes() != tensor.nbytes
        own[name] = tensor.detach().to("cpu", copy=shared).contiguous()
        storages.add(storage.data_ptr())
    with atomic(path) as scratch:
        scratch.write_bytes(save(own, metadata))


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
    text = json.dumps(state)
    write_tensors(path, tensors, {"state": text, _SEAL: _digest(tensors, text)})


def read_checkpoint(path: Path, sealed: bool) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Copies, because Windows refuses to replace a file that is still mapped. An unsealed one may lack a checksum."""
    with safe_open(path, "pt") as file:
        metadata, names = file.metadata(), file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
    if (sealed or len(metadata) > 1) and metadata.get(_SEAL) != _digest(tensors, metadata["state"]):
        raise ValueError("its checksum does not match")
    return tensors, json.loads(metadata["state"])


def _digest(tensors: Mapping[str, Tensor], state: str) -> str:
    digest = hashlib.sha256(state.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype).removeprefix("torch."), tensor.shape]).encode())
        if tensor.numel():
            digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
