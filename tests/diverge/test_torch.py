import contextlib
import gc
import json
import subprocess
import sys
import textwrap
import threading

import pytest

import flakebot
from flakebot.diverge.compare import compare_paths
from flakebot.diverge.ranking import rank_errors
from flakebot.diverge.results import Origin
from flakebot.diverge.traces import read_trace


def events(folder):
    return [event for stream in read_trace(folder).streams.values() for event in stream.events()]


@pytest.fixture
def train(torch):
    nn = torch.nn

    class Skew(torch.autograd.Function):
        @staticmethod
        def forward(context, x, skew):
            context.skew = skew
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            return gradient * torch.tensor(context.skew), None

    class Bend(nn.Module):
        scale, skew, extra = 1.0, 1.0, False

        def forward(self, x):
            x = Skew.apply(x, self.skew) * self.scale
            if self.extra:
                x = x + 0.001
            return x

    def run(at=0, steps=4, **faults):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), Bend(), nn.ReLU(inplace=True), nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(steps):
            if step == at:
                vars(model[1]).update(faults)
            optimizer.zero_grad()
            model(torch.randn(5, 4)).square().mean().backward()
            optimizer.step()

    return run


@pytest.mark.parametrize("level", ["module", "operation"])
def test_equal_runs_agree(part, train, level):
    comparison = part(train, train, level=level)
    assert (comparison.first, comparison.notes) == (None, ())
    assert comparison.compared > 50


def test_the_module_that_makes_a_difference_is_told_from_those_that_inherit_it(part, train):
    comparison = part(train, lambda: train(at=2, scale=1.001))
    first = comparison.first
    assert (first.place.title, first.place.phase, first.place.step) == ("1 (Bend)", "forward", 2)
    assert first.gap.max_rel == pytest.approx(0.001, rel=0.01)
    assert first.origin is Origin.MADE
    assert {each.origin for each in comparison.trail} == {Origin.INHERITED}
    assert [step.step for step in comparison.growth] == [2, 3]


def test_a_changed_constant_is_named(part, train):
    first = part(train, lambda: train(at=1, scale=1.001), level="operation").first
    assert (first.place.title, first.place.step, first.origin) == ("aten.mul in 1 (Bend)", 1, Origin.CHANGED)
    assert first.place.code == "x = Skew.apply(x, self.skew) * self.scale"
    assert "`1.0`" in first.why
    assert "`1.001`" in first.why


def test_an_added_operation_is_blamed_and_not_the_next(part, train):
    first = part(train, lambda: train(extra=True), level="operation").first
    assert (first.place.code, first.origin) == ("x = x + 0.001", Origin.CHANGED)
    assert first.gap.max_abs == pytest.approx(0.001, rel=0.01)


@pytest.mark.parametrize("level", ["module", "operation"])
def test_a_difference_in_the_backward_pass_is_placed_in_its_module(part, train, level):
    place = part(train, lambda: train(at=1, skew=1.01), level=level, names="Bend").first.place
    assert (place.module, place.phase, place.step) == ("1", "backward", 1)
    assert ("custom" in place.tags) == (level == "operation")


def test_code_with_no_module_and_no_optimizer_has_steps_and_phases(part, torch):
    def descend(rates):
        weight = torch.ones(3, requires_grad=True)
        for rate in rates:
            (weight * weight).sum().backward()
            with torch.no_grad():
                weight -= rate * weight.grad
            weight.grad = None

    gc.collect()  # The optimizers of other tests.
    first = part(lambda: descend([0.1] * 4), lambda: descend([0.1, 0.1, 0.2, 0.1]), level="operation").first
    assert (first.place.name, first.place.phase, first.place.step) == ("aten.mul", "optimizer", 2)


def test_weights_that_start_unequal_are_not_blamed_on_a_layer(part, torch):
    first = part(*[lambda: torch.nn.Linear(2, 2)(torch.ones(2))] * 2).first
    assert (first.place.title, first.origin) == ("weight", Origin.INHERITED)


@pytest.mark.parametrize("before", [None, 1.0])
def test_a_change_to_weights_is_placed_in_their_layer(part, torch, before):
    def run(factor):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
        if factor:
            model[1].weight.data.mul_(factor)
        model(torch.ones(2))

    first = part(lambda: run(before), lambda: run(1.5), level="operation").first
    assert (first.place.title, first.origin) == ("aten.mul_ in 1.weight", Origin.CHANGED)


def test_the_first_nan_is_reported_and_a_mask_is_not(part, torch):
    def attend():
        scores = torch.ones(2, 2).masked_fill(torch.eye(2, dtype=torch.bool), -torch.inf) + 1
        (scores.softmax(-1) - 1).sqrt().sum()

    comparison = part(attend, attend, level="operation")
    assert comparison.first is None
    assert {(flaw.value, flaw.place.name) for flaw in comparison.flaws} == {("nan", "aten.sqrt")}


def test_unwritten_memory_is_no_difference(part, torch):
    def fill(litter):
        buffer = torch.empty(4)
        buffer.numpy()[:] = litter
        buffer[torch.tensor([0, 1])] = torch.ones(2)
        buffer[2:] = 2
        buffer.sum()

    assert part(lambda: fill(1), lambda: fill(2), level="operation").first is None


def test_a_reference_ranks_the_operation_that_loses_most(tmp_path, torch):
    x = torch.linspace(1, 2, 100)
    with flakebot.trace(tmp_path, level="operation", reference="fp64"):
        (x * 3).exp()
        x.bfloat16().cumsum(0).neg()
    ranked = rank_errors(read_trace(tmp_path))
    assert [error.dtype for error in ranked] == ["bfloat16", "bfloat16", "float32", "float32"]
    added = next(error for error in ranked if error.place.name == "aten.cumsum")
    assert added.max_abs == (x.bfloat16().cumsum(0) - x.bfloat16().double().cumsum(0)).abs().max()


@pytest.mark.parametrize("options", [{}, {"level": "operation"}, {"level": "operation", "reference": "fp64"}])
def test_tracing_does_not_change_results(tmp_path, torch, options):
    nn = torch.nn

    def run(tracing):
        torch.manual_seed(0)
        layers = nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 16), nn.BatchNorm1d(3), nn.LSTM(8, 4)
        model = nn.Sequential(*layers)
        optimizer = torch.optim.AdamW(model.parameters())
        with tracing:
            for _ in range(2):
                model(torch.randint(9, (4, 3)))[0].sum().backward()
                optimizer.step()
            with torch.inference_mode():
                output = model.eval()(torch.randint(9, (4, 3)))[0]
        return [output, *model.state_dict().values(), torch.get_rng_state()]

    plain = run(contextlib.nullcontext())
    for name in "ab":
        assert all(map(torch.equal, plain, run(flakebot.trace(tmp_path / name, **options))))
    assert compare_paths(tmp_path / "a", tmp_path / "b")[0].first is None


def test_unusual_tensors_and_transforms_run_as_before(part, torch):
    def run():
        x = torch.arange(4.0)
        assert torch.func.vmap(torch.func.grad(lambda y: y * y))(x).tolist() == [0, 2, 4, 6]
        torch.nn.LazyLinear(2)(x)
        torch.nn.Linear(4, 2, device="meta")(x.to("meta"))
        (x.to_sparse() * 2).to_dense()
        torch.fft.fft(x).conj() * torch.ones(0, 1)
        x.to(torch.float8_e4m3fn)
        torch.jit.trace(torch.nn.Tanh(), x)(x)

    with pytest.warns(Warning), torch.random.fork_rng():
        seeded = lambda: (torch.manual_seed(0), run())  # noqa: E731
        assert part(seeded, seeded, level="operation").first is None


def test_filters_choose_names_and_steps(tmp_path, train):
    with flakebot.trace(tmp_path, names=["3"], steps=range(1, 3)):
        train()
    recorded = {(event.name, event.step) for event in events(tmp_path)}
    names = ("3", "3.weight", "3.bias", "3.weight.grad", "3.bias.grad")
    assert recorded == {(name, step) for name in names for step in (1, 2)}


def test_nothing_is_left_behind_even_after_an_error(tmp_path, torch):
    def state():
        hooks = torch.nn.modules.module._global_forward_hooks
        return len(hooks), torch.autograd.backward, threading.Thread.start, sys.gettrace()

    before = state()
    with pytest.raises(RuntimeError, match="shapes"), flakebot.trace(tmp_path, level="operation"):
        torch.nn.Linear(2, 2)(torch.ones(1, 3))
    assert state() == before
    assert torch._C._len_torch_dispatch_stack() == 0


def test_threads_as_ranks_of_torch_distributed(part, torch, tmp_path):
    def world(fault):
        store = torch.distributed.HashStore()

        def work(rank):
            group = torch.distributed.ProcessGroupGloo(store, rank, 2)
            value = torch.ones(3) * (1 + fault * rank)
            group.allreduce([value]).wait()
            value.sqrt()

        threads = [threading.Thread(target=work, args=(rank,)) for rank in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    first = part(lambda: world(0.0), lambda: world(0.5), level="operation").first
    assert (first.place.rank, first.place.name, first.gap.max_abs) == (1, "aten.mul", 0.5)
    assert {"rank-0.jsonl", "rank-1.jsonl"} <= {file.name for file in (tmp_path / "a").iterdir()}


def test_two_gloo_processes(tmp_path, torch, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    script = """
        import sys, torch, torch.distributed as dist

        def work(rank, name, fault):
            dist.init_process_group("gloo", f"file://{sys.argv[1]}/{name}.store", rank=rank, world_size=2)
            torch.manual_seed(0)
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for step in range(3):
                model(torch.ones(3) * (1.0 + fault * rank * (step == 1))).sum().backward()
                optimizer.step()
            dist.destroy_process_group()

        if __name__ == "__main__":
            import flakebot, torch._dynamo
            for name, fault in (("a", 0), ("b", 0), ("c", 0.5)):
                with flakebot.trace(name, level="operation"):
                    torch.multiprocessing.start_processes(work, (name, fault), 2, start_method="fork")
    """
    (tmp_path / "ddp.py").write_text(textwrap.dedent(script))
    subprocess.run([sys.executable, "ddp.py", tmp_path], cwd=tmp_path, check=True, timeout=300)
    headers = [json.loads(file.read_text().partition("\n")[0]) for file in tmp_path.glob("a/rank-*.jsonl")]
    assert sorted(header["rank"] for header in headers) == [0, 1]
    assert compare_paths(tmp_path / "a", tmp_path / "b")[0].first is None
    comparison, _ = compare_paths(tmp_path / "a", tmp_path / "c")
    place = comparison.first.place
    assert (place.rank, place.step, place.name) == (1, 1, "aten.mul")
    assert any(event.name.endswith("c10d.allreduce_") for event in events(tmp_path / "a"))
