"""Constant load while a replica is killed each minute and new versions are rolled out. The models are simulated.

    python benchmarks/soak.py [--quick]

Exits with 1 unless every request got its own answer or one clear error, and memory stayed flat.
"""

import asyncio
import json
import os
import re
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, cycle
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import psutil
import ray
import typer
import uvloop
from common import find_free_port
from http_load import LoadGenerator, Sample
from ray import serve
from ray.serve.context import _get_global_client
from simulated_gpu import APPLICATION_NAME, create_request_body, deploy_simulation

KILL_ORDER = ("graph", "model-v1", "scorer", "model-v2")
ERROR_TYPES = {429: "overloaded", 503: "service_unavailable", 504: "deadline"}
MAX_MEMORY_GROWTH = 0.05
MEMORY_SAMPLE_INTERVAL_S = 5


@dataclass
class Soak:
    port: int
    log_path: Path
    outcomes: Counter[str] = field(default_factory=Counter)
    violations: Counter[str] = field(default_factory=Counter)
    answer_ids: set[str] = field(default_factory=set)
    latencies_s: list[float] = field(default_factory=list)
    memory_samples: list[Counter[str]] = field(default_factory=list)
    """KiB by process name. Taken while no replica is starting or stopping."""
    kill_count: int = 0
    kill_count_in_rollouts: int = 0
    rollout_count: int = 0
    is_rolling_out: bool = False

    def deploy_version(self, version: int) -> None:
        models = {
            "v1": {"base": f"360m/{version}", "replicas": {"min": 2, "max": 2}},
            "v2": {"base": f"7b/{version}"},
        }
        deploy_simulation(models, {"parallel": [*models]}, self.port, gpus=0, graph_replicas=2, log=self.log_path)

    def record_sample(self, sample: Sample) -> None:
        self.latencies_s.append(sample.latency_s)
        if violation := self._check_response(sample):
            self.violations[violation] += 1

    def _check_response(self, sample: Sample) -> str | None:
        try:
            body = json.loads(sample.body)
        except ValueError:
            return f"status {sample.status} without JSON"
        if sample.status != 200:
            self.outcomes[f"{sample.status} {body['error']['type']}"] += 1
            return None if ERROR_TYPES.get(sample.status) == body["error"]["type"] else f"status {sample.status}"
        self.outcomes["degraded answer" if body["degraded"] else "answer"] += 1
        if body["id"] in self.answer_ids:
            return "a repeated answer"
        self.answer_ids.add(body["id"])
        versions, numbers = zip(
            *(step["output"].partition("/")[2].split(" #") for step in body["steps"] if step["output"]), strict=True
        )
        if set(numbers) != {str(sample.request_index)}:
            return "the output of another request"
        return "an answer from two versions" if len(set(versions)) > 1 else None

    async def kill_replicas(self, interval_s: float) -> None:
        start_time = time.monotonic()
        for ordinal, name in enumerate(cycle(KILL_ORDER)):
            await asyncio.sleep(start_time + (ordinal + 0.5) * interval_s - time.monotonic())
            while not (pids := await asyncio.to_thread(list_running_pids, name)):
                await asyncio.sleep(1)
            with suppress(ProcessLookupError):
                os.kill(pids[0], signal.SIGKILL)
                self.kill_count += 1
                self.kill_count_in_rollouts += self.is_rolling_out

    async def roll_out_versions(self, kill_interval_s: float, duration_s: float) -> None:
        """A rollout starts just before every third kill, so that each deployment is killed during some rollout."""
        start_time = time.monotonic()
        for version in count(1):
            if (start_s := (3 * version - 1.5) * kill_interval_s - 3) > duration_s:
                return
            await asyncio.sleep(start_time + start_s - time.monotonic())
            self.is_rolling_out = True
            await asyncio.to_thread(self.deploy_version, version)
            self.is_rolling_out, self.rollout_count = False, version

    async def sample_memory(self) -> None:
        while True:
            if sample := await asyncio.to_thread(measure_stable_memory):
                self.memory_samples.append(sample)
            await asyncio.sleep(MEMORY_SAMPLE_INTERVAL_S)

    async def run_load(self, requests_per_s: float, duration_s: float, kill_interval_s: float) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.roll_out_versions(kill_interval_s, duration_s))
            endless_tasks = list(map(tasks.create_task, [self.kill_replicas(kill_interval_s), self.sample_memory()]))
            generator = LoadGenerator(self.port, create_request_body)
            await generator.run_arrivals(requests_per_s, duration_s, self.record_sample)
            for task in endless_tasks:
                task.cancel()

    def check_request_log(self) -> None:
        logged_ids = Counter[str]()
        with self.log_path.open() as file:
            for line in file:
                with suppress(ValueError):  # The partial line of a killed replica.
                    logged_ids[json.loads(line)["trace"]["id"]] += 1
        self.violations += Counter("an answer not logged once" for id in self.answer_ids if logged_ids[id] != 1)


def list_running_pids(deployment_name: str) -> list[int]:
    client: Any = _get_global_client()
    deployments = client.get_serve_details()["applications"][APPLICATION_NAME]["deployments"]
    return [replica["pid"] for replica in deployments[deployment_name]["replicas"] if replica["state"] == "RUNNING"]


def measure_allocated_memory() -> Counter[str]:
    """Return the KiB of anonymous and shared memory of Ray's processes, by process name.

    Pages of mapped files are excluded: their proportional size depends on which other programs map the same libraries.
    """
    sizes_kib = Counter[str]()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError, IndexError):  # The process has exited.
            name = Path(process.cmdline()[0]).name.rpartition(":")[2].partition(".")[0]  # Without a running method.
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            sizes_kib[name] += sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", rollup)))
    return sizes_kib


def measure_stable_memory() -> Counter[str] | None:
    """Return None while a replica is starting or stopping."""

    def is_stable() -> bool:
        deployments = serve.status().applications[APPLICATION_NAME].deployments.values()
        return all(item.status == "HEALTHY" and set(item.replica_states) == {"RUNNING"} for item in deployments)

    sample = is_stable() and measure_allocated_memory()
    return sample if sample and is_stable() else None


def compute_median_mib(samples: list[Counter[str]], name: str | None = None) -> float:
    """Return the median memory of the processes called `name`, or of all processes."""
    return median(sample[name] if name else sample.total() for sample in samples) / 1024


def main(
    rate: Annotated[float, typer.Option(help="Requests a second.")] = 20,
    minutes: float = 20,
    quick: Annotated[bool, typer.Option(help="One minute, with a kill every 15 seconds and no memory check.")] = False,
) -> None:
    duration_s, kill_interval_s = (60, 15) if quick else (60 * minutes, 60)
    with tempfile.TemporaryDirectory() as directory:
        soak = Soak(find_free_port(), Path(directory, "requests.jsonl"))
        soak.deploy_version(0)
        uvloop.run(soak.run_load(rate, duration_s, kill_interval_s))
        ray.shutdown()
        soak.check_request_log()
    quarter = max(len(soak.memory_samples) // 4, 1)
    first_samples, last_samples = soak.memory_samples[:quarter], soak.memory_samples[-quarter:]
    first_mib, last_mib = compute_median_mib(first_samples), compute_median_mib(last_samples)
    if not quick and last_mib > (1 + MAX_MEMORY_GROWTH) * first_mib:
        soak.violations["memory growth"] += 1
    print(f"{len(soak.latencies_s):,} requests: {dict(soak.outcomes)}")
    print(f"Latency: median {1000 * median(soak.latencies_s):.0f} ms, maximum {max(soak.latencies_s):.1f} s")
    print(
        f"{soak.kill_count} replicas killed, {soak.kill_count_in_rollouts} during one of {soak.rollout_count} rollouts"
    )
    print(f"Memory: {first_mib:,.0f} MiB in the first quarter, {last_mib:,.0f} MiB in the last")
    for name in sorted(set().union(*first_samples, *last_samples)):
        sizes_mib = compute_median_mib(first_samples, name), compute_median_mib(last_samples, name)
        if any(sizes_mib):
            print("  {}: {:.0f} MiB, then {:.0f} MiB".format(name, *sizes_mib))
    print(f"Violations: {dict(soak.violations) or 'none'}")
    raise typer.Exit(bool(soak.violations))


if __name__ == "__main__":
    typer.run(main)
