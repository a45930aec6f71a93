"""Workers as Ray's actors: on a private instance of this machine, or on a cluster."""

import logging
import os
import re
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from sarcasm_pipeline.core.device import device_among, usable_gpus
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.files import scratch_file
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.threads import thread_count
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.workers.executor import Answer, Parcel, RemoteExecutor, work_on

if TYPE_CHECKING:
    import torch

_RETRIES = 3
_OBJECT_STORE = 256 * 2**20  # Features go to disk, not through Ray.


class RayExecutor(RemoteExecutor):
    """Ray is imported, and started or joined, when the first task needs it."""

    def __init__(self, count: int | None, address: str | None) -> None:
        if not find_spec("ray"):
            raise SarcError('Workers need Ray. In sarc\'s source folder, run: pip install ".[ray]"')
        super().__init__()
        self._count, self._address = count, address
        self._open = ExitStack()

    def size(self) -> int:
        return len(self._actors)

    def device(self, name: str | None = None) -> "torch.device":
        import torch

        if not self._address:
            return super().device(name)
        present = [*["cuda"] * any(one.get("GPU") for one in self._machines), "cpu"]
        kind = name and name.partition(":")[0]  # Ray picks the card.
        return torch.device(device_among(present, kind, "The cluster"))

    def share(self, folder: Path) -> None:
        with scratch_file(folder.resolve()) as mark:
            mark.touch()
            self.require([mark])

    def require(self, paths: Sequence[Path]) -> None:
        asked = [actor.inspect.remote([path.resolve() for path in paths]) for actor in self._actors]
        for version, absent in self._wait(lambda: self._ray.get(asked)):
            if version != VERSION:
                raise InputError(f"A worker has sarc {version}, and this is {VERSION}. Install the same everywhere.")
            if absent:
                raise InputError(
                    f"A worker does not see {absent[0]}. Put that folder on a file system that every machine of the "
                    "cluster mounts at the same path."
                )

    def close(self) -> None:
        self._open.close()

    def _connect(self) -> tuple[Callable[[Parcel], None], Callable[[], Answer]]:
        pool = self._ray.util.ActorPool(self._actors)

        def send(parcel: Parcel) -> None:
            pool.submit(lambda actor, parcel: actor.work.remote(parcel), parcel)

        return send, lambda: self._wait(pool.get_next_unordered)

    @cached_property
    def _ray(self) -> Any:
        if not self._address:
            # Ray reads these on import. Without the first, it turns 127.0.0.1 into the machine's address.
            os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
        import ray

        own = {
            "num_cpus": max(self._count or 1, thread_count()),
            "num_gpus": usable_gpus(),
            "object_store_memory": _OBJECT_STORE,
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
        }
        options: dict[str, Any] = {} if self._address else own
        self._open.enter_context(redirect_stdout(sys.stderr))  # Ray prints a worker's death, which would spoil JSON.
        self._open.callback(ray.shutdown)
        try:
            if place := re.fullmatch(r"([\w.-]+):(\d+)", self._address or ""):  # Ray would try for many minutes.
                socket.create_connection((place[1], int(place[2])), timeout=10).close()
            # Without a dashboard that server only gathers usage statistics. Though they are off, it would ask the
            # metadata addresses of three clouds which one this machine is in.
            with patch("ray._private.services.start_api_server", return_value=("", None)):
                ray.init(self._address or "local", log_to_driver=False, logging_level=logging.ERROR, **options)
        except Exception as error:  # Ray raises a plain one when its start times out.
            what = f"join the Ray cluster at {self._address}" if self._address else "start Ray"
            token = ", and this machine needs the cluster's token in ~/.ray/auth_token" if self._address else ""
            reason = " ".join(str(error).split())
            raise SarcError(f"Could not {what} ({reason}). `ray status` shows what is running{token}.") from error
        return ray

    @cached_property
    def _machines(self) -> list[dict[str, float]]:
        """Each one's resources. Ray also counts Apple's and Intel's GPUs, so a cluster's are tried with torch."""
        nodes = [node for node in self._ray.nodes() if node["Alive"]]
        has_cuda = self._ray.remote(usable_gpus).options
        on_node = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        asked = [
            (
                node["Resources"],
                has_cuda(num_cpus=0, num_gpus=1, scheduling_strategy=on_node(node["NodeID"], False)).remote(),
            )
            for node in nodes
            if self._address and node["Resources"].get("GPU")
        ]
        for resources, answer in asked:
            if not self._wait(partial(self._ray.get, answer)):
                del resources["GPU"]
        return [node["Resources"] for node in nodes]

    @cached_property
    def _actors(self) -> list[Any]:
        count, resources = _divide(self._machines, self._count)
        kind = self._ray.remote(_Actor).options(
            **resources,
            max_restarts=-1,
            max_task_retries=_RETRIES,
            scheduling_strategy="SPREAD",
            # Idle threads would spin, on cores that other workers need.
            runtime_env={"env_vars": {"OMP_WAIT_POLICY": "PASSIVE"}},
        )
        note(f"Working with {count:,} Ray worker{'s' * (count > 1)}.")
        return [kind.remote(resources["num_cpus"]) for _ in range(count)]

    def _wait(self, get: Callable[[], Any]) -> Any:
        """A worker's own failure is raised as it is."""
        try:
            return get()
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except self._ray.exceptions.RayError as error:
            raise SarcError(
                f"A Ray worker keeps failing ({str(error).strip().splitlines()[-1]}). Finished work is kept. See "
                "that each machine has sarc and enough memory, and run the same command again."
            ) from error


def _divide(machines: list[dict[str, float]], count: int | None) -> tuple[int, dict[str, int]]:
    """How many workers there are, and what each gets: one GPU with its share of cores, or else an equal share."""
    gpus = [machine for machine in machines if machine.get("GPU")]
    kind, machines = ("GPU", gpus) if gpus else ("CPU", [machine for machine in machines if machine.get("CPU")])
    most = sum(int(machine[kind]) for machine in machines)
    count = count or (most if gpus else len(machines))
    if not 0 < count <= most:
        raise InputError(f"Each worker needs a {kind} of its own, and Ray has {most}. Lower --workers, or add some.")
    if gpus:
        return count, {"num_gpus": 1, "num_cpus": min(int(one.get("CPU", 0) // one["GPU"]) for one in machines)}
    fitting = (cores for cores in range(1, most + 1) if sum(one["CPU"] // cores for one in machines) >= count)
    return count, {"num_cpus": max(fitting)}


class _Actor:
    def __init__(self, threads: int) -> None:
        self._threads = threads

    def work(self, parcel: Parcel) -> Answer:
        return work_on(parcel, self._threads)

    def inspect(self, paths: Sequence[Path]) -> tuple[str, list[Path]]:
        return VERSION, [path for path in paths if not path.exists()]
