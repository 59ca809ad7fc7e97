"""Load the engines of this process. torch is imported on first use, and Ray only by `load_assigned_engines`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..engines.cpu.malloc import configure_cpu_runtime, freeze_gc_after_imports
from ..models.config import LocalModelConfig, RemoteModelConfig

if TYPE_CHECKING:
    from ..engines.encoder_engine import EncoderEngine
    from ..engines.llm_engine import LLMEngine
    from ..engines.openai_engine import OpenAIEngine


def load_engine(config: LocalModelConfig, cpu: bool) -> "LLMEngine | EncoderEngine":
    """Load a model on the default device, or with `cpu` on the CPU. See `freeze_gc_after_imports`."""
    _import_engine_classes([config])
    from ..engines.factory import create_engine
    from ..models.device import get_default_device

    return create_engine(config, get_default_device(cpu))


def load_assigned_engines(
    configs: Sequence[LocalModelConfig], gpu_memory_fractions: Sequence[float]
) -> "list[LLMEngine | EncoderEngine]":
    """Load models on the device that Ray has assigned to this actor. The arguments are those of `create_engines`."""
    _import_engine_classes(configs)
    from ..engines.factory import create_engines
    from .resources import get_assigned_device

    return create_engines(configs, get_assigned_device(), gpu_memory_fractions)


def _import_engine_classes(configs: Sequence[LocalModelConfig]) -> None:
    configure_cpu_runtime()
    with freeze_gc_after_imports():
        from ..engines.factory import import_engine_class

        for config in configs:
            import_engine_class(config)


def load_remote_engine(config: RemoteModelConfig, require_available: bool = False) -> "OpenAIEngine":
    """Raise `ConfigError` for a wrong URL, model or API key. A fallback may be down, unless `require_available`."""
    from ..engines.openai_engine import OpenAIEngine

    engine = OpenAIEngine(config)
    engine.check_endpoint(allow_unavailable=not (require_available or config.needs_logprobs))
    return engine
