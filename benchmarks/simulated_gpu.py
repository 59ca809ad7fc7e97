"""Networks whose engines sleep for a GPU's step times. Everything else is slmnet's code, on real Ray.

The times were measured on one H100 in bf16, with random weights and prompts of about 345 tokens: a decode step as a
CUDA graph, and the rate of unpadded prefill. A simulated step takes their sum. No GPU is used.
"""

import sys
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any
from unittest.mock import patch

from ray import cloudpickle
from ray.serve.handle import DeploymentHandle

from slmnet.actors.deployment import run_deployment
from slmnet.actors.model import ModelDeployment
from slmnet.actors.plan import DeploymentPlan
from slmnet.actors.settings import ServingSettings
from slmnet.engines.async_engine import AsyncEngine
from slmnet.engines.config import CUDA_CONFIG
from slmnet.graphs import Completion, Network
from slmnet.graphs.config.resolve import resolve_network
from slmnet.runtime.resources import ClusterRuntime

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Ray's workers cannot import the benchmarks.

APPLICATION_NAME = "simulation"
PROMPT_TOKENS, MEAN_OUTPUT_TOKENS = 345, 13
FILLER = " lorem" * 230
"""With it, a request is as long as a prompt of `PROMPT_TOKENS`."""


@dataclass(frozen=True)
class StepTimes:
    decode_s: float
    prefills_per_s: float


STEP_TIMES = {
    "360m": StepTimes(0.0039, 930),
    "7b": StepTimes(0.0084, 104),
    "cpu": StepTimes(0.02, 5),  # Not a measurement: a slow model, for overload.py.
}


class SimulatedEngine:
    """`base` is a key of `STEP_TIMES`, and optionally `/TAG`. The output is `base` and the prompt's `#NUMBER`."""

    def __init__(self, base: str) -> None:
        self.base, self.times = base, STEP_TIMES[base.partition("/")[0]]
        self.waiting: dict[Hashable, int] = {}
        self.running: dict[Hashable, tuple[int, int]] = {}
        """The number of each request, and the count of its remaining output tokens."""

    def add_requests(self, prompts: Mapping[Hashable, str]) -> None:
        self.waiting |= {key: int(prompt.partition("#")[2].split()[0]) for key, prompt in prompts.items()}

    def abort_request(self, request_id: Hashable) -> None:
        self.waiting.pop(request_id, None)
        self.running.pop(request_id, None)

    def reset(self) -> None:
        self.waiting.clear()
        self.running.clear()

    def step(self) -> dict[Hashable, Completion]:
        free_token_count = CUDA_CONFIG.max_num_batched_tokens - len(self.running)
        max_prefills = min(free_token_count // PROMPT_TOKENS, CUDA_CONFIG.max_num_seqs - len(self.running))
        prefills = {key: self.waiting.pop(key) for key in list(islice(self.waiting, max_prefills))}
        # The lengths vary, so that the calls of a batch finish in different steps.
        self.running |= {key: (number, MEAN_OUTPUT_TOKENS - 4 + number % 9) for key, number in prefills.items()}
        time.sleep(self.times.decode_s + len(prefills) / self.times.prefills_per_s)
        finished = {key: number for key, (number, count) in self.running.items() if count == 1}
        self.running = {key: (number, count - 1) for key, (number, count) in self.running.items() if count > 1}
        logprobs = (-0.01,) * MEAN_OUTPUT_TOKENS
        return {key: Completion(f"{self.base} #{number}", logprobs, PROMPT_TOKENS) for key, number in finished.items()}


class SimulatedModelDeployment(ModelDeployment):
    def _load_engines(self, configs: list[Any]) -> list[AsyncEngine]:
        return [AsyncEngine(SimulatedEngine(config.base)) for config in configs]


def create_request_body(index: int) -> dict[str, str]:
    return {"input": f"#{index}{FILLER}"}


def deploy_simulation(models: dict[str, Any], graph: Any, port: int, **settings: Any) -> DeploymentHandle:
    """`models` and `graph` are those of a network file. Each replica takes a declared GPU, unless `gpus=0`."""
    network = Network.of({"version": 1, "task": "text", "models": models, "scorer": "likelihood", "graph": graph})
    plan = DeploymentPlan.create(resolve_network(network), ServingSettings(**settings), ClusterRuntime())
    with (
        patch("slmnet.actors.plan.ModelDeployment", SimulatedModelDeployment),
        patch.object(ClusterRuntime, "get_hub_secrets", return_value={}),
        patch.object(DeploymentPlan, "_is_cluster", False),  # A replica that sleeps needs no CPU reserved for it.
    ):
        return run_deployment(plan, APPLICATION_NAME, "127.0.0.1", port)
