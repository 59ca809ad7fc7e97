"""Batch the model calls of concurrent queries, without Ray Serve."""

import gc
import logging
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

from rich.console import Console
from rich.progress import track

from ..graphs.candidates import CompleteFunction
from ..models.completion import Completion
from ..models.config import LocalModelConfig, ModelConfig, RemoteModelConfig
from ..models.out_of_fold import read_out_of_fold
from ..runtime.engine_loader import load_remote_engine
from .batch_splitting import iter_batches
from .completion_cache import CompletionCache, compute_cache_key, compute_model_key
from .event_loop import IdleFlusher
from .out_of_fold_engine import BatchEngine, OutOfFoldEngine

logger = logging.getLogger(__name__)

MAX_BATCH_SIZE = 48
MAX_ENCODER_BATCH_SIZE = 400
"""An encoder sorts each batch by length."""
MAX_BATCH_CHARS = 32_000


def load_local_engine(config: LocalModelConfig, cpu: bool = False) -> BatchEngine:
    from ..engines.factory import create_engine
    from ..models.device import get_default_device

    return create_engine(config, get_default_device(cpu))


def describe_local_hardware(cpu: bool = False) -> str:
    from ..models.device import describe_hardware, get_default_device

    return describe_hardware(get_default_device(cpu))


class OfflineRunner:
    """Replaces the model deployments offline: batches concurrent calls by model, and caches their completions.

    Run the queries with `run_concurrently`. Only one model is loaded at a time.

    Args:
        cache_directory: The directory of the completion cache. By default, the cache is in memory.
        load_engine: Loads a local model.
        describe_hardware: Names the device of those engines, which is part of the cache key.
        batch_size: The number of prompts in each call of a local model. The default suits one device.
    """

    def __init__(
        self,
        cache_directory: Path | None = None,
        load_engine: Callable[[LocalModelConfig], BatchEngine] = load_local_engine,
        describe_hardware: Callable[[], str] = describe_local_hardware,
        batch_size: int | None = None,
    ) -> None:
        self.cache, self.batch_size = CompletionCache(cache_directory), batch_size
        self.engine: BatchEngine | None = None
        self.num_computed_completions = 0
        """The number of cache misses so far."""
        self._load_local_engine, self._describe_hardware = load_engine, describe_hardware
        self._loaded_config: ModelConfig | None = None
        self._pending_prompts: defaultdict[tuple[ModelConfig, str], set[str]] = defaultdict(set)
        self._flusher = IdleFlusher[None]()

    @cached_property
    def hardware(self) -> str:
        return self._describe_hardware()

    def bind_model(self, config: ModelConfig, needs_timing: bool = True) -> CompleteFunction:
        """Return the model's `complete(prompt)` function. For `needs_timing`, see `CompletionCache.get`."""
        is_remote = isinstance(config, RemoteModelConfig)
        model_key = compute_model_key(config, None if is_remote else self.hardware)
        get_cached = partial(self.cache.get, is_remote=is_remote, needs_timing=needs_timing)

        async def complete(prompt: str) -> Completion:
            key = compute_cache_key(model_key, prompt)
            if (completion := get_cached(key)) is None:
                self._pending_prompts[config, model_key].add(prompt)
                await self._flusher.wait_for_flush(self._flush_prompts)
                completion = get_cached(key)
            assert completion is not None
            return completion

        return complete

    def unload_engine(self) -> None:
        """Free the loaded model, so that its GPU is available to others."""
        if self.engine is not None:
            self.engine = self._loaded_config = None
            gc.collect()
            if torch := sys.modules.get("torch"):  # It is not imported if the engine was in another process.
                torch.cuda.empty_cache()

    def _flush_prompts(self) -> None:
        """Compute the pending prompts, starting with those of the loaded model."""
        pending_prompts, self._pending_prompts = self._pending_prompts, defaultdict(set)
        for config, model_key in sorted(pending_prompts, key=lambda model: model[0] != self._loaded_config):
            # Sorting puts prompts with a common prefix into the same batch.
            self._compute_completions(config, model_key, sorted(pending_prompts[config, model_key]))

    def _ensure_engine(self, config: ModelConfig) -> BatchEngine:
        if self.engine is None or self._loaded_config != config:
            self.unload_engine()
            if isinstance(config, RemoteModelConfig):
                self.engine = load_remote_engine(config, require_available=True)
            elif config.adapter and (stored_completions := read_out_of_fold(config.adapter)):
                self.engine = OutOfFoldEngine(self._load_local_engine(config), stored_completions)
            else:
                self.engine = self._load_local_engine(config)
            self._loaded_config = config
        return self.engine

    def _compute_completions(self, config: ModelConfig, model_key: str, prompts: list[str]) -> None:
        engine = self._ensure_engine(config)
        name = config.adapter.name if isinstance(config, LocalModelConfig) and config.adapter else config.base
        console = Console(stderr=True, markup=False, highlight=False)
        if not console.is_terminal:  # A terminal shows the progress bar instead.
            logger.info("%s: computing %s completions.", name, f"{len(prompts):,}")
        if self.batch_size and isinstance(config, LocalModelConfig):
            batches = list(batched(prompts, self.batch_size))
        else:
            is_encoder = isinstance(config, LocalModelConfig) and config.is_encoder
            max_count = MAX_ENCODER_BATCH_SIZE if is_encoder else MAX_BATCH_SIZE
            batches = list(iter_batches(prompts, max_count, MAX_BATCH_CHARS, len))
        for batch in track(batches, name, console=console, transient=True, disable=not console.is_terminal):
            rows = (
                (compute_cache_key(model_key, prompt), completion)
                for prompt, completion in zip(batch, engine.generate(batch), strict=True)
                if not completion.is_unavailable
            )
            # A remote completion is paid for and the next request may fail, so each has its own transaction.
            transactions = (dict([row]) for row in rows) if isinstance(config, RemoteModelConfig) else [dict(rows)]
            for completions in transactions:
                self.cache.put(completions)
                self.num_computed_completions += len(completions)
