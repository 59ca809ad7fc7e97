"""Map networks to Serve deployments, their resources and their options."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ray import serve
from ray.serve.config import BackpressureConfig

from ..engines.config import get_default_config
from ..graphs.config.resolve import ResolvedNetwork
from ..graphs.config.schema import ModelSpec
from ..models.config import LocalModelConfig, ModelConfig, RemoteModelConfig
from ..models.files import ADAPTER_FILES
from ..models.weight_sharing import get_sharing_key
from ..runtime.artifacts import FileBundle, ReplicaConfig
from ..runtime.compat import HEAD_NODE_RESOURCE, get_cpu_count
from ..runtime.placement import (
    Placement,
    can_overlap_rollout,
    check_capacity,
    compute_model_placements,
    count_model_parameters,
    group_shared_models,
)
from ..runtime.resources import ClusterRuntime, LocalRuntime, Runtime
from ..runtime.tuning import WORKER_ENVIRONMENT
from ..utils.hashing import compute_digest
from .autoscaling import scale_by_calls, scale_by_utilization
from .graph import GraphConfig, GraphDeployment
from .health import GRAPH_DEPLOYMENT, DeploymentNames, list_always_on_deployments
from .model import ModelDeployment, RemoteModelDeployment
from .network_set import format_safe_name
from .rollout import NetworkVersion
from .scorer import ScorerDeployment
from .settings import MAX_GRAPH_REPLICAS, ServingSettings, get_remote_fallback

EXTRA_REQUESTS = 512
"""Requests beyond `max_ongoing_requests` that reach the graph, so that it can reject them or report its health."""
MAX_UPSTREAM_REQUESTS = 4_096
"""Further requests that reach the graph, since the calls of a hosted model bypass admission control."""
MAX_BUNDLED_ADAPTER_BYTES = 256 * 2**20
"""Serve stores an application, with its constructor arguments, in one message of at most 512 MiB."""
TARGET_ONGOING_REQUESTS = 16
"""For each replica of a model that autoscales."""
RESERVED_CPU_COUNT = 2
"""The cores of the head node that the graph does not scale onto: Serve's proxy and Ray's services use them."""
MIN_STEP_TIMEOUT_S = 60
"""An engine step counts as hung after this or the request timeout, whichever is longer."""
SHUTDOWN_MARGIN_S = 5


@dataclass(frozen=True)
class PlannedModel:
    """A model of one of the application's networks."""

    label: str
    """The model's name, after that of its network if there are several."""
    spec: ModelSpec
    config: ModelConfig


@dataclass(frozen=True)
class DeploymentPlan:
    """The networks of one application, with the placement of each model. `str()` describes the placements."""

    networks: dict[DeploymentNames, ResolvedNetwork]
    models: dict[str, PlannedModel]
    """Keyed by `DeploymentNames.get_model_key`."""
    model_keys: dict[str, list[str]]
    """The models of each deployment. Keyed by its name, like `placements`."""
    placements: dict[str, Placement]
    runtime: Runtime
    settings: ServingSettings

    @classmethod
    def create(
        cls, resolved: ResolvedNetwork | Sequence[ResolvedNetwork], settings: ServingSettings, runtime: Runtime
    ) -> Self:
        """Raise PlacementError if `runtime` is a single node that the networks together do not fit."""
        networks = _assign_deployment_names([resolved] if isinstance(resolved, ResolvedNetwork) else resolved)
        models = {
            names.get_model_key(name): PlannedModel(names.prefix + name, item.network.spec.models[name], config)
            for names, item in networks.items()
            for name, config in item.model_configs.items()
        }
        gpus = settings.gpus
        if isinstance(runtime, LocalRuntime) and gpus is None:
            gpus = runtime.resources.gpu_count
        model_keys = _assign_models_to_deployments(models, gpus)
        shared = {key: name for name, keys in model_keys.items() for key in keys if key != name}
        networks = {replace(names, shared_deployments=shared): item for names, item in networks.items()}
        # The models of a deployment have the same base, bits and replicas.
        first_models = {name: models[keys[0]] for name, keys in model_keys.items()}
        placements = compute_model_placements({name: model.spec for name, model in first_models.items()}, gpus)
        can_overlap = True
        if isinstance(runtime, LocalRuntime) and gpus is not None:
            parameter_counts = count_model_parameters({name: model.config for name, model in first_models.items()})
            check_capacity(placements, parameter_counts, gpus, runtime)
            can_overlap = can_overlap_rollout(placements, parameter_counts, gpus, runtime)
        if settings.overlap is None:
            settings = settings.model_copy(update={"overlap": can_overlap})
        return cls(networks, models, model_keys, placements, runtime, settings.resolve_from_environment())

    def __str__(self) -> str:
        lines = []
        for name, keys in self.model_keys.items():
            labels, base = ", ".join(self.models[key].label for key in keys), self.models[keys[0]].spec.base
            lines.append(f"{labels}: {'one copy of ' * (len(keys) > 1)}{base} on {self.placements[name]}")
        if self._is_cluster and any(placement.gpus for placement in self.placements.values()):
            lines.append("Each model starts once the cluster has a GPU for it. To run on CPUs, set gpus=0.")
        if self._is_cluster and not self._can_bundle_adapters():
            lines.append("The adapters are too large to be sent, so every node must have them at the same path.")
        return "\n".join(lines)

    def download_models(self) -> None:
        for resolved in self.networks.values():
            resolved.download_models()

    def build_application(self) -> serve.Application:
        configs = [self._build_graph_config(resolved, names) for names, resolved in self.networks.items()]
        version, settings = self._create_version(configs), self.settings
        models = {name: self._bind_model(name, version) for name in self.model_keys}
        max_requests = len(configs) * settings.max_ongoing_requests + EXTRA_REQUESTS
        # On the head node, these outlive any worker node, keep none from being released, and share their files.
        on_head = {"num_cpus": 0, "resources": {HEAD_NODE_RESOURCE: 0.001}}
        max_replicas = settings.graph_replicas or min(max(get_cpu_count() - RESERVED_CPU_COUNT, 1), MAX_GRAPH_REPLICAS)
        scaling = self._get_scaling_options(settings.graph_replicas or 1, max_replicas, scale_by_utilization)
        scorers = [
            self._create_deployment(ScorerDeployment, config.names.scorer, on_head, max_requests, **scaling).bind(
                config.network, config.code, version
            )
            for config in configs
        ]
        hosted_timeout_s = max(settings.get_hosted_timeout_s(config.network) for config in configs)
        max_graph_requests = max_requests + (MAX_UPSTREAM_REQUESTS if hosted_timeout_s else 0)
        graph = self._create_deployment(
            GraphDeployment,
            GRAPH_DEPLOYMENT,
            on_head,
            max_graph_requests,
            max_queued_requests=max_requests,  # These queue in the proxy, while the graph is down.
            backpressure_config=BackpressureConfig(retry_after_s=5),
            graceful_shutdown_timeout_s=settings.timeout_s + hosted_timeout_s + SHUTDOWN_MARGIN_S,
            **scaling,
        )
        return graph.bind(configs, scorers, models, version, settings, max_graph_requests)

    def _build_graph_config(self, resolved: ResolvedNetwork, names: DeploymentNames) -> GraphConfig:
        network, settings = resolved.network, self.settings
        if len(self.networks) > 1:
            settings = settings.qualify_paths(format_safe_name(network))
        code = FileBundle.from_directory(network.directory, network.list_code_files())
        remote = get_remote_fallback(network)
        key_env = settings.key_env if settings.upstream else remote and remote.key_env
        secrets = {key_env: os.environ[key_env]} if key_env and os.environ.get(key_env) else {}
        return GraphConfig(network, resolved.digest, code, names, settings, secrets)

    def _create_version(self, configs: list[GraphConfig]) -> NetworkVersion:
        """The networks of an application have one version, since they share the graph deployment."""
        peers = (name for config in configs for name in list_always_on_deployments(config.network, config.names))
        return NetworkVersion(
            _combine_digests([config.digest for config in configs]),
            _combine_digests([config.code.digest for config in configs]),
            time.time(),
            frozenset(peers if self.settings.overlap else ()),
        )

    @property
    def _is_cluster(self) -> bool:
        return isinstance(self.runtime, ClusterRuntime)

    def _bind_model(self, name: str, version: NetworkVersion) -> serve.Application:
        placement, configs = self.placements[name], {key: self.models[key].config for key in self.model_keys[name]}
        is_remote = isinstance(configs.get(name), RemoteModelConfig)
        # On a single node the engines divide the cores among themselves. On a cluster, a CPU keeps them off the head.
        cpu_count = int(self._is_cluster and not placement.gpus and not is_remote)
        deployment = self._create_deployment(
            RemoteModelDeployment if is_remote else ModelDeployment,
            name,
            {"num_cpus": cpu_count, "num_gpus": placement.gpus},
            get_default_config("cuda" if placement.gpus else "cpu").max_num_seqs * len(configs),
            max_surge_percent=100 if self.settings.overlap else 0,
            **self._get_scaling_options(placement.min_replicas, placement.max_replicas, scale_by_calls),
        )
        replica_configs = {
            key: ReplicaConfig.from_model(config, self.runtime, self._can_bundle_adapters())
            for key, config in configs.items()
        }
        if is_remote:
            return deployment.bind(replica_configs[name], version)
        step_timeout_s = max(self.settings.timeout_s, MIN_STEP_TIMEOUT_S)
        return deployment.bind(replica_configs, version, step_timeout_s)

    def _get_scaling_options(self, min_replicas: int, max_replicas: int, policy: Callable[..., Any]) -> dict[str, Any]:
        if min_replicas == max_replicas:
            return {"num_replicas": min_replicas}
        autoscaling_config = {
            "min_replicas": min_replicas,
            "max_replicas": max_replicas,
            "policy": {"policy_function": policy},
            "target_ongoing_requests": TARGET_ONGOING_REQUESTS,
            "look_back_period_s": 15,
            "upscale_delay_s": 5,
            "downscale_delay_s": self.settings.downscale_delay_s,
        }
        return {"autoscaling_config": autoscaling_config}

    def _can_bundle_adapters(self) -> bool:
        configs = [model.config for model in self.models.values()]
        adapters = [config.adapter for config in configs if isinstance(config, LocalModelConfig) and config.adapter]
        paths = [adapter / filename for adapter in adapters for filename in ADAPTER_FILES]
        return sum(path.stat().st_size for path in paths) <= MAX_BUNDLED_ADAPTER_BYTES

    def _create_deployment(
        self, deployment_class: type, name: str, resources: dict[str, Any], max_ongoing_requests: int, **overrides: Any
    ) -> serve.Deployment:
        options = {
            "ray_actor_options": resources | {"runtime_env": {"env_vars": WORKER_ENVIRONMENT}},
            "max_ongoing_requests": max_ongoing_requests,
            "max_surge_percent": 100,
            "max_constructor_retry_count": 3 if self._is_cluster else 1,  # A cluster node's download may fail.
            "health_check_period_s": 2,
            "graceful_shutdown_wait_loop_s": 0.5,
            "graceful_shutdown_timeout_s": self.settings.timeout_s + SHUTDOWN_MARGIN_S,
            "logging_config": {"enable_access_log": False},
        }
        return serve.deployment(name=name, **(options | overrides))(deployment_class)


def _assign_deployment_names(networks: Sequence[ResolvedNetwork]) -> dict[DeploymentNames, ResolvedNetwork]:
    """The networks' names must differ, which `resolve_networks` checks."""
    if len(networks) == 1:
        return {DeploymentNames(): networks[0]}
    return {DeploymentNames(f"{format_safe_name(resolved.network)}:"): resolved for resolved in networks}


def _assign_models_to_deployments(models: dict[str, PlannedModel], gpus: int | None) -> dict[str, list[str]]:
    """Return the keys of each deployment's models. `model-v1+2` is the deployment of v1 and two others."""
    specs = {key: model.spec for key, model in models.items()}
    groups = group_shared_models(specs, {key: get_sharing_key(model.config) for key, model in models.items()}, gpus)
    return {f"{keys[0]}+{len(keys) - 1}" if len(keys) > 1 else keys[0]: keys for keys in groups}


def _combine_digests(digests: list[str]) -> str:
    return digests[0] if len(digests) == 1 else compute_digest(" ".join(digests))
