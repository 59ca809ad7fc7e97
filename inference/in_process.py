"""Answer a query in this process, on the CPU. For a single query, starting Ray Serve would take most of the time."""

import asyncio
from collections.abc import Callable
from functools import cache

from ..data.example import Query
from ..graphs.answer import Answer, locate_operands
from ..graphs.candidates import CompleteFunction
from ..graphs.config.builder import build_graph
from ..graphs.config.resolve import ResolvedNetwork
from ..models.completion import Completion
from ..models.config import ModelConfig, RemoteModelConfig
from ..runtime.engine_loader import load_engine


def answer_in_process(resolved: ResolvedNetwork, query: Query) -> Answer:
    """Answer `query`. A supervisor or a fallback is loaded only if the query reaches it."""
    network = resolved.network
    get_engine = cache(lambda name: _load_engine(resolved.model_configs[name]))
    for name in network.members:
        if name not in network.supervisors:
            get_engine(name)

    def bind_model(name: str) -> CompleteFunction:
        async def complete(prompt: str) -> Completion:
            return get_engine(name)(prompt)

        return complete

    async def answer_query() -> Answer:
        answer = await build_graph(network, bind_model).answer(query)
        await locate_operands(network.task, query, answer)
        return answer

    return asyncio.run(answer_query())


def _load_engine(config: ModelConfig) -> Callable[[str], Completion]:
    if isinstance(config, RemoteModelConfig):
        from ..engines.openai_engine import OpenAIEngine

        remote_engine = OpenAIEngine(config)
        if config.needs_logprobs:
            remote_engine.check_endpoint()
        return remote_engine.complete_prompt
    engine = load_engine(config, cpu=True)
    return lambda prompt: engine.generate([prompt])[0]
