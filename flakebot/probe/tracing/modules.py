"""Traces PyTorch's modules, gradients and parameters through its global hooks, and counts steps.

A tensor that feeds several modules has one gradient, which is shown under the first of them.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import weakref
from typing import Any

import torch
from torch.nn.modules import module as hooks
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .arrays import Array, arrays_in, checksum, is_tensor, unobserved
from .patches import replace
from .sources import SourceLine, caller
from .track import BACKWARD, FORWARD, OPTIMIZER, ModuleScope, Track, current


class _Models:
    """What a track knows of its models. It keeps none of them alive."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.named: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.used: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """The outermost modules that ran since the last backward pass."""
        self.calls: list[tuple[int | None, int, Any]] = []
        self.latest: tuple[Any, int, int] | None = None

    def name(self, part: Any) -> str | None:
        return self.names[id(part)] if self.named.get(id(part)) is part else None

    def learn(self, model: Any, prefix: str) -> None:
        self.names = {key: self.names[key] for key in self.named}
        for name, part in (*model.named_modules(prefix=prefix), *model.named_parameters(prefix=prefix)):
            if self.name(part) is None:
                self.names[id(part)] = name or type(part).__name__
                self.named[id(part)] = part

    def checksum(self, values: Any) -> int:
        """Nested modules are handed the same tensor one after another, and it is read once."""
        if len(values) != 1 or not is_tensor(values[0]) or values[0].is_inference():
            return checksum(values)
        tensor, latest = values[0], self.latest
        if not latest or latest[0]() is not tensor or latest[1] != tensor._version:
            latest = self.latest = (weakref.ref(tensor), tensor._version, checksum(values))
        return latest[2]

    def outputs(self, value: Any) -> list[Array]:
        """One module's output is as a rule the next one's input, so its checksum is kept."""
        found = list(arrays_in(value))
        if found and is_tensor(value) and value.layout is torch.strided and not value.is_inference():
            self.latest = (
                (weakref.ref(value), value._version, found[0].crc) if value.is_contiguous() else None
            )
        return found


def install(undo: contextlib.ExitStack) -> None:
    undo.enter_context(hooks.register_module_forward_pre_hook(_before_forward))
    undo.enter_context(hooks.register_module_forward_hook(_after_forward, always_call=True))
    undo.enter_context(register_optimizer_step_pre_hook(_before_update))
    undo.enter_context(register_optimizer_step_post_hook(_after_update))
    replace(undo, torch.autograd, "backward", _differentiate)
    replace(undo, torch.autograd, "grad", _differentiate)


def _tracked() -> tuple[Track, _Models] | None:
    if torch.compiler.is_compiling():
        return None
    track = current()
    if not track:
        return None
    track.uses_torch = True
    return track, track.state.get(_Models) or track.state.setdefault(_Models, _Models())


def _before_forward(module: Any, args: Any) -> None:
    tracked = _tracked()
    if not tracked:
        return
    track, models = tracked
    if track.step_is_over and torch.is_grad_enabled():
        track.end_step()
    if track.options.level == "function":
        return
    outer = track.scopes[-1]
    with unobserved():
        if not outer.module:
            models.used[id(module)] = module
            models.latest = None
        if models.name(module) is None:
            models.learn(module, outer.module and f"{outer.module}.{type(module).__name__}")
            # Or the first layer would be blamed for weights that were never the same.
            for name, parameter in module.named_parameters():
                _record(track, "parameter", models.name(parameter) or name, parameter, keep="sketch")
        scope = ModuleScope(models.name(module) or "", type(module).__name__)
        inputs = models.checksum(args) if track.wants("", scope) else None
    models.calls.append((inputs, track.written, track.forward))
    track.scopes.append(scope)
    track.forward = getattr(module.forward, "__code__", None)


def _after_forward(_module: Any, args: Any, output: Any) -> None:
    tracked = _tracked()
    if not tracked or not tracked[1].calls:
        return
    track, models = tracked
    inputs, before, track.forward = models.calls.pop()
    scope = track.scopes.pop()
    if inputs is None:
        return
    where = caller(track.options.root)
    with unobserved():
        track.emit(
            "module",
            scope.module,
            scope,
            where,
            models.outputs(output),
            masked=lambda: any(found.flaw() for found in arrays_in(args)),
            inputs=inputs,
            inner=track.written - before,
        )
    if track.options.level == "module":
        _follow_backward(track, models, scope, where, args, output)


def _follow_backward(
    track: Track, models: _Models, scope: ModuleScope, where: SourceLine, args: Any, output: Any
) -> None:
    """With hooks on tensors. A module's backward hooks would change the graph, and forbid in-place work."""
    results = output if isinstance(output, (tuple, list)) else (output,)
    result = next((part for part in results if is_tensor(part) and part.grad_fn), None)
    given = next((part for part in args if is_tensor(part) and part.grad_fn), None)
    if result is None or given is None or given is result:
        return
    entry: dict[str, int] = {}

    def arrive(gradient: Any) -> None:
        if gradient is not None:
            entry.update(inputs=models.checksum((gradient,)), before=track.written)

    def leave(gradient: Any) -> None:
        if entry and track.wants("", scope):
            outputs, inner = models.outputs(gradient), track.written - entry["before"]
            track.emit("module", scope.module, scope, where, outputs, inputs=entry["inputs"], inner=inner)

    result.register_hook(arrive)
    given.register_hook(leave)


def _differentiate(original: Any) -> Any:
    @functools.wraps(original)
    def differentiate(*args: Any, **kwargs: Any) -> Any:
        tracked = _tracked()
        if not tracked or tracked[0].phase == BACKWARD:
            return original(*args, **kwargs)
        track, models = tracked
        if track.step_is_over:
            track.end_step()
        phase, track.phase = track.phase, BACKWARD
        try:
            result = original(*args, **kwargs)
            if original.__name__ == "backward":
                _record_gradients(track, models)
        finally:
            track.phase = phase
        if track.has_optimizer is None:
            alive = set(map(type, gc.get_objects()))
            track.has_optimizer = any(torch.optim.Optimizer in kind.__mro__ for kind in alive)
        track.step_is_over = not track.has_optimizer and not kwargs.get("create_graph")
        return result

    return differentiate


def _record_gradients(track: Track, models: _Models) -> None:
    with unobserved():
        for model in reversed(list(models.used.values())):
            for name, parameter in reversed(list(model.named_parameters())):
                if parameter.is_leaf:
                    _record(track, "gradient", f"{models.name(parameter) or name}.grad", parameter.grad)
    models.used.clear()


def _before_update(optimizer: Any, _args: Any, _kwargs: Any) -> None:
    tracked = _tracked()
    if not tracked:
        return
    track, models = tracked
    track.has_optimizer, track.step_is_over = True, False
    with unobserved():
        for name, parameter in _parameters(track, models, optimizer):
            if models.name(parameter) is None:
                _record(track, "gradient", f"{name}.grad", parameter.grad, phase=BACKWARD)
    track.phase = OPTIMIZER


def _after_update(optimizer: Any, _args: Any, _kwargs: Any) -> None:
    tracked = _tracked()
    # An optimizer that wraps another ends the same step twice.
    if not tracked or tracked[0].phase != OPTIMIZER:
        return
    track, models = tracked
    with unobserved():
        for name, parameter in _parameters(track, models, optimizer):
            _record(track, "parameter", name, parameter)
    track.phase = FORWARD
    track.end_step()


def _parameters(track: Track, models: _Models, optimizer: Any) -> list[tuple[str, Any]]:
    if track.options.level == "function":
        return []
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    return [(models.name(part) or f"params[{index}]", part) for index, part in enumerate(parameters)]


def _record(track: Track, kind: str, name: str, tensor: Any, **more: Any) -> None:
    if track.wants(name, ModuleScope()):
        track.emit(kind, name, ModuleScope(), caller(track.options.root), list(arrays_in(tensor)), **more)
