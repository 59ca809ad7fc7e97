"""Networks on real Ray whose engines are fakes, so that a test can inject a fault through a prompt.

Everything but the engine is slmnet's code. Without torch, a replica also starts in seconds.
"""

import os
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Event
from unittest.mock import patch

import ray
from ray import cloudpickle, serve

from helpers.network_files import copy_toy_task
from slmnet.actors.deployment import run_deployment
from slmnet.actors.model import ModelDeployment
from slmnet.actors.network_set import resolve_networks
from slmnet.actors.plan import DeploymentPlan
from slmnet.actors.settings import ServingSettings
from slmnet.engines.async_engine import AsyncEngine
from slmnet.graphs import Completion, Network
from slmnet.runtime.resources import ClusterRuntime, LocalRuntime, NodeResources

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Ray's workers cannot import the tests.

LOCAL_RUNTIME = LocalRuntime(NodeResources(cpu_count=2, gpu_count=0, memory_bytes=2**34))
STEP_DURATION_S = 0.02
FAKE_MODELS = {"v1": {"base": "one"}, "v2": {"base": "two"}, "supervisor": {"base": "sup"}}
SCORER_SOURCE = '''
import pathlib, time
while pathlib.Path(__file__).with_name("block-scorer").exists():
    time.sleep(0.1)

def score(query, candidates):
    """Accepts the words in the context, with a lower score if there is only one candidate."""
    accepted_score = {accepted_score} if len(candidates) > 1 else {accepted_score} - 0.2
    values = [candidate.result and candidate.result.value for candidate in candidates]
    return [accepted_score if value in query.context.split() else 0.1 for value in values]
'''


class FakeEngine:
    """Completes one request in each step, with the text `output`.

    A prompt may contain a command for the engine whose output is its prefix: `one:0.5` sets the duration of the step,
    `one:endless` never completes, and `one:crash` exits the process. `one:hang` blocks the engine's thread and
    `one:exit` ends it, both only the first time.
    """

    def __init__(self, output, state_directory):
        self.output, self.state_directory, self.prompts = output, state_directory, {}

    def add_requests(self, prompts):
        self.prompts |= prompts

    def abort_request(self, request_id):
        self.prompts.pop(request_id, None)

    def reset(self):
        self.prompts.clear()

    def step(self):
        request_id, prompt = next(iter(self.prompts.items()))
        command = prompt.partition(f"{self.output}:")[2].replace("|", " ").replace("=", " ").partition(" ")[0]
        time.sleep(float(command) if command[:1].isdigit() else STEP_DURATION_S)
        if command in ("hang", "exit") and not (self.state_directory / command).exists():
            (self.state_directory / command).touch()
            Event().wait() if command == "hang" else sys.exit()
        if command == "crash":
            with (self.state_directory / "crashes").open("a") as file:
                file.write("x")
            os._exit(1)
        if command == "endless":
            return {}
        del self.prompts[request_id]
        return {request_id: Completion(self.output, (-0.1, -0.1), 7)}


@dataclass(frozen=True)
class ReplicaStats:
    node_id: str
    visible_gpus: str | None
    request_count: int
    running_count: int
    busy_periods: list[tuple[float, float]]
    """The start and end, in seconds since the epoch, of each period in which the engine had requests."""


class InstrumentedModelDeployment(ModelDeployment):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        (self.engine,) = self.engines.values()
        self.request_count, self.busy_periods, busy_context = 0, [], self.engine.busy_context

        @contextmanager
        def record_busy_period():
            self.busy_periods.append(period := [time.time(), None])
            with busy_context():
                yield
            period[1] = time.time()

        self.engine.busy_context = record_busy_period

    async def complete(self, *arguments):
        self.request_count += 1
        return await super().complete(*arguments)

    async def get_stats(self):
        return ReplicaStats(
            ray.get_runtime_context().get_node_id(),
            os.environ.get("CUDA_VISIBLE_DEVICES"),
            self.request_count,
            len(self.engine.running),
            [(start, end or time.time()) for start, end in self.busy_periods],
        )


def get_replica_stats(application_name, model_name):
    return serve.get_deployment_handle(f"model-{model_name}", application_name).get_stats.remote().result()


def build_fake_network(directory, graph, models=FAKE_MODELS, accepted_score=0.9, task="toy:Word"):
    copy_toy_task(directory)
    module_name = f"scorer_{abs(hash((directory, accepted_score)))}"
    (directory / f"{module_name}.py").write_text(SCORER_SOURCE.format(accepted_score=accepted_score))
    spec = {"version": 1, "task": task, "models": models, "scorer": f"{module_name}:score", "graph": graph}
    return Network.of(spec, directory)


def build_plan(network, runtime=LOCAL_RUNTIME, **settings):
    """The capacity check of a local runtime is skipped, since a fake model has no weights."""
    plan = DeploymentPlan.create(resolve_networks(network), ServingSettings(**{"gpus": 0} | settings), ClusterRuntime())
    return replace(plan, runtime=runtime)


def deploy_fake_engines(plan, name, port=None):
    """Each model outputs its `base`. It does not load while the first network's directory has a file `block-BASE`."""
    directory = next(iter(plan.networks.values())).network.directory

    class FakeModelDeployment(InstrumentedModelDeployment):
        def _load_engines(self, configs):
            (config,) = configs
            while (directory / f"block-{config.base}").exists():
                time.sleep(0.1)
            if config.base == "broken":
                raise ValueError("These weights do not load.")
            return [AsyncEngine(FakeEngine(config.base, directory))]

    with patch("slmnet.actors.plan.ModelDeployment", FakeModelDeployment):
        return run_deployment(plan, name, "127.0.0.1", port)
