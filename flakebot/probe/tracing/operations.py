"""Traces single PyTorch operations, forward and backward, from below autograd."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .arrays import arrays_in, checksum, readable, unobserved
from .options import REFERENCES
from .reference import error_against, recompute
from .sources import SourceLine, caller
from .track import BACKWARD, FORWARD, OPTIMIZER, ModuleScope, Track

# Memory that nobody has written differs from run to run and means nothing. These tables keep it out.
_ALLOCATES = ("empty", "new_empty", "_empty", "resize", "_resize")
_MOVES_NOTHING = {"_unsafe_view", "set_", "record_stream", "_efficientzerotensor", "_reshape_alias"}
_OVERWRITES = {"copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_", "exponential_"}
_WRITES_PART = ("index_put", "_index_put", "index_copy", "index_fill", "masked_", "scatter_", "put_")
_RESULTS_BEFORE_WORKSPACE = {
    "mkldnn_rnn_layer": 3,
    "_cudnn_rnn": 3,
    "_embedding_bag": 1,
    "_embedding_bag_forward_only": 1,
    "_ctc_loss": 1,
    "nll_loss_forward": 1,
    "nll_loss2d_forward": 1,
    "log_sigmoid_forward": 1,
    "native_batch_norm": 1,
    "cudnn_batch_norm": 1,
    "_scaled_dot_product_flash_attention": 1,
    "_scaled_dot_product_efficient_attention": 1,
    "_scaled_dot_product_cudnn_attention": 1,
}
_COLLECTIVES = ("c10d", "_c10d_functional")
_BUILT_IN = ("aten", "prims", "prim", "quantized", "mkldnn", "profiler", *_COLLECTIVES)
_MAX_REMEMBERED = 50_000
_MAX_IN_FLIGHT = 64


class _Traits(NamedTuple):
    name: str
    silent: bool
    allocates: bool
    reads_first: bool
    writes_part: bool
    written: tuple[tuple[int, str], ...]
    outs: frozenset[str]
    results: int | None
    collective: bool
    tags: tuple[str, ...]


@functools.cache
def _traits(operation: Any) -> _Traits:
    schema = operation._schema
    space, _, name = schema.name.partition("::")
    tags = {
        "random": torch.Tag.nondeterministic_seeded in operation.tags and "attention" not in name,
        "custom": space not in _BUILT_IN,
        "collective": space in _COLLECTIVES,
    }
    allocates = space == "aten" and name.startswith(_ALLOCATES)
    views = operation.is_view or torch.Tag.inplace_view in operation.tags or name in _MOVES_NOTHING
    return _Traits(
        name=f"{space}.{name}",
        # `torch.tensor` and `from_numpy` enter as a view, and are where outside data comes in.
        silent=(views and name != "lift_fresh") or allocates or space == "profiler" or "barrier" in name,
        allocates=allocates,
        reads_first=not (name in _OVERWRITES or name.endswith("_like") or name.startswith("new_")),
        writes_part=name.startswith(_WRITES_PART),
        written=tuple(
            (index, argument.name)
            for index, argument in enumerate(schema.arguments)
            if argument.alias_info and argument.alias_info.is_write
        ),
        outs=frozenset(argument.name for argument in schema.arguments if argument.is_out),
        results=_RESULTS_BEFORE_WORKSPACE.get(name),
        collective=tags["collective"],
        tags=tuple(tag for tag, applies in tags.items() if applies),
    )


def _flatten(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _flatten(value)
        else:
            yield value


def _tensors(values: Sequence[Any]) -> list[Any]:
    return [value for value in _flatten(values) if isinstance(value, torch.Tensor)]


def _address(tensor: Any) -> int:
    tensor = readable(tensor)
    return 0 if tensor is None or tensor.is_sparse else int(tensor.untyped_storage().data_ptr())


class Operations(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, track: Track) -> None:
        super().__init__()
        self._track = track
        self._origins: dict[int, tuple[ModuleScope, SourceLine]] = {}
        self._older_origins: dict[int, tuple[ModuleScope, SourceLine]] = {}
        self._step = track.step
        self._blank: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._in_flight: dict[int, Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # The default wraps every call, and imports the compiler to do so.
        return False

    def __torch_dispatch__(self, operation: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, track = kwargs or {}, self._track
        if not track.recording.open or not hasattr(operation, "_schema"):
            return operation(*args, **kwargs)
        track.uses_torch = True
        traits = _traits(operation)
        node = torch._C._current_autograd_node()
        scope, source = self._place(node)
        if traits.silent:
            result = operation(*args, **kwargs)
            if traits.allocates and isinstance(result, torch.Tensor):
                self._blank[id(result)] = result
            return result

        given = [
            *args[0 if traits.reads_first else 1 :],
            *(v for k, v in kwargs.items() if k not in traits.outs),
        ]
        tensors = _tensors(given)
        phase = self._phase(node, traits, tensors)
        name = traits.name if node is None else f"{node.name().rpartition('::')[2]}/{traits.name}"
        if self._fills_blank(traits, args) or not track.wants(name, scope):
            return operation(*args, **kwargs)

        scalars = [value for value in _flatten(given) if type(value) in (float, int, bool)]
        more: dict[str, Any] = {"phase": phase, "args": repr(scalars)[1:-1][:120], "tags": traits.tags}
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            more["tags"] += ("custom",)
        exact = None
        with unobserved():
            if self._in_flight and not traits.collective:
                self._land(tensors)
            if not traits.collective:
                more["inputs"] = checksum(tensors)
            if track.options.reference and not traits.tags:
                exact = recompute(
                    operation, args, kwargs, getattr(torch, REFERENCES[track.options.reference])
                )
        result = operation(*args, **kwargs)
        outputs = _outputs(traits, result, args, kwargs)

        def masked() -> bool:
            return -math.inf in scalars or any(found.flaw() for found in arrays_in(tensors))

        with unobserved():
            if traits.collective:
                self._send(name, scope, source, outputs or _tensors(args), more)
                return result
            if exact and (error := error_against(outputs, _outputs(traits, *exact))):
                more["error"] = error
            track.emit("operation", name, scope, source, list(arrays_in(outputs)), masked=masked, **more)
        return result

    def _place(self, node: Any) -> tuple[ModuleScope, SourceLine]:
        """A backward operation stands where its forward one did. Autograd's numbering links the two."""
        track = self._track
        if node is not None:
            number = node._sequence_nr()
            found = self._origins.get(number) or self._older_origins.get(number)
            return found or (track.scopes[-1], caller(track.options.root))
        if track.step != self._step or len(self._origins) > _MAX_REMEMBERED:
            self._older_origins, self._origins, self._step = self._origins, {}, track.step
        place = track.scopes[-1], caller(track.options.root)
        self._origins.setdefault(torch._C._autograd._get_sequence_nr() - 1, place)
        return place

    def _phase(self, node: Any, traits: _Traits, tensors: Sequence[Any]) -> str:
        track = self._track
        if node is not None or track.phase == BACKWARD:
            return BACKWARD
        if torch.is_grad_enabled():
            if track.step_is_over and any(tensor.requires_grad and tensor.dim() for tensor in tensors):
                track.end_step()
            return OPTIMIZER if track.step_is_over and traits.written else FORWARD
        return OPTIMIZER if track.step_is_over else track.phase

    def _fills_blank(self, traits: _Traits, args: Sequence[Any]) -> bool:
        if not traits.written or not args or id(args[0]) not in self._blank:
            return False
        if not traits.writes_part:
            del self._blank[id(args[0])]
        return traits.writes_part

    def _send(
        self, name: str, scope: ModuleScope, source: SourceLine, outputs: Sequence[Any], more: Any
    ) -> None:
        """A collective returns before its result is there, so that is recorded when it is first used."""
        for tensor in outputs:
            if len(self._in_flight) >= _MAX_IN_FLIGHT:
                del self._in_flight[next(iter(self._in_flight))]
            self._in_flight[_address(tensor)] = (tensor, name, scope, source, more)

    def _land(self, tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            if sent := self._in_flight.pop(_address(tensor), None):
                result, name, scope, source, more = sent
                self._track.emit("operation", name, scope, source, list(arrays_in(result)), **more)


def _outputs(traits: _Traits, result: Any, args: Sequence[Any], kwargs: Any) -> list[Any]:
    returned = _tensors([result])[: traits.results]
    return returned or _tensors(
        [args[at] if at < len(args) else kwargs.get(name) for at, name in traits.written]
    )
