"""Answer a batch of queries with the served graph, without Ray Serve."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

from ..data.example import Query
from ..errors import InputError
from ..graphs import Network
from ..graphs.answer import Answer, locate_operands
from ..graphs.candidates import CompleteFunction
from ..graphs.config.builder import build_graph
from ..models.completion import Completion
from .event_loop import IdleFlusher, run_concurrently
from .out_of_fold_engine import BatchEngine


class BatchRunner:
    """Makes one `generate` call for all prompts that wait for a model. `get_engine` takes the model's name.

    Unlike `OfflineRunner`, it uses neither a cache nor out-of-fold predictions.
    """

    def __init__(self, network: Network, get_engine: Callable[[str], BatchEngine]) -> None:
        self._task, self._get_engine = network.task, get_engine
        self._pending_prompts: defaultdict[str, list[str]] = defaultdict(list)
        self._flusher = IdleFlusher[dict[str, list[Completion]]]()
        self._graph = build_graph(network, self._bind_model)

    def answer_queries(self, queries: Sequence[Query]) -> list[Answer | InputError]:
        """Return the answer to each of `queries`, or the error with which the task rejected it."""
        return run_concurrently(map(self._answer_query, queries))

    async def _answer_query(self, query: Query) -> Answer | InputError:
        try:
            answer = await self._graph.answer(query)
            await locate_operands(self._task, query, answer)
        except InputError as error:
            return error
        return answer

    def _bind_model(self, name: str) -> CompleteFunction:
        async def complete(prompt: str) -> Completion:
            index = len(prompts := self._pending_prompts[name])
            prompts.append(prompt)
            return (await self._flusher.wait_for_flush(self._flush_prompts))[name][index]

        return complete

    def _flush_prompts(self) -> dict[str, list[Completion]]:
        pending_prompts, self._pending_prompts = self._pending_prompts, defaultdict(list)
        return {name: self._generate_completions(name, prompts) for name, prompts in pending_prompts.items()}

    def _generate_completions(self, name: str, prompts: list[str]) -> list[Completion]:
        # An unavailable remote engine raises after its last completion. `islice` stops before that, so that the graph
        # records the fault in the affected answers, and the earlier ones are kept.
        return list(islice(self._get_engine(name).generate(prompts), len(prompts)))
