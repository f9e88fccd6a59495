"""`torch.compile(..., backend="eqsat")`, from end to end."""

import copy
import gc
import tracemalloc
import weakref

import pytest

import eqsat

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from eqsat.torch_backend import graphs  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **settings):
    return torch.compile(function, backend="eqsat", **settings)


def test_training_matches_eager_mode():
    model = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(2))
    model.append(nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True))
    twin, x, target = copy.deepcopy(model), torch.randn(3, 2, 8, 8), torch.randn(3, 4, 4)
    for each in (compiled(model, options={"strict": True}), twin):
        optimizer = torch.optim.SGD(each.parameters(), 0.1)
        for _ in range(2):
            optimizer.zero_grad()
            nn.functional.mse_loss(each(x), target).backward()
            optimizer.step()
    assert_close(model.state_dict(), twin.state_dict())
    with torch.no_grad():
        assert_close(compiled(model[:4].eval())(x), twin[:4].eval()(x))


@torch.no_grad()
def test_weights_are_never_stale():
    model, x = nn.Linear(5, 5), torch.randn(2, 5)
    fast = compiled(model)
    for change in (
        lambda: None,
        lambda: model.weight.data.mul_(2),
        lambda: model.load_state_dict(nn.Linear(5, 5).state_dict()),
        lambda: model.load_state_dict(nn.Linear(5, 5).state_dict(), assign=True),
        lambda: setattr(model.weight, "data", torch.randn(5, 5)),
        lambda: setattr(model.weight, "data", model.weight.data.T),
    ):
        change()
        assert_close(fast(x), model(x))


def test_weights_are_not_copied():
    weight, x = torch.randn(2048, 2048).T.requires_grad_(), torch.randn(1, 2048, requires_grad=True)
    fast, saved = compiled(nn.functional.linear), []
    fast(x, weight)
    tracemalloc.start()
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        fast(x, weight)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 4
    assert [tensor.data_ptr() for tensor in saved if tensor.nbytes == weight.nbytes] == [weight.data_ptr()]


def test_arguments_are_left_as_they_were():
    x = torch.ones(4)
    assert_close(compiled(lambda x: x + 1)(x), x + 1)
    x.resize_(1000)
    storage = weakref.ref(x.untyped_storage())
    del x
    gc.collect()
    assert storage() is None


def test_new_sizes_and_numbers():
    def function(x, scale):
        return (x.reshape(-1, 2) * scale).softmax(0) + torch.arange(x.numel() // 2)[:, None] / x.shape[0]

    fast = compiled(function)
    for rows, scale in ((2, 0.5), (3, 1.5), (5, 2.5), (3, 3.5), (0, 1.0)):
        x = torch.randn(rows, 4, requires_grad=True)
        assert_close(fast(x, scale), function(x, scale))
        assert_close(*(torch.autograd.grad(f(x, scale).square().sum(), x) for f in (fast, function)))


def test_an_op_that_eqsat_lacks_runs_in_pytorch_and_is_listed():
    def function(x):
        return (x.T * 2).sort(0).values.lgamma() + 1

    x = torch.rand(3, 4)
    assert_close(compiled(function)(x), function(x))
    graph = graphs()[-1]
    assert graph.in_pytorch == {"aten.sort.default": 1, "aten.lgamma.default": 1}
    assert graph.report.kernels >= 2
    assert "lgamma" in str(graph.explain())
    with pytest.raises(eqsat.UnsupportedError, match="lgamma"):
        compiled(function, options={"strict": True})(x)


def test_sizes_that_depend_on_data():
    def function(x):
        kept = x.exp()[x > 0]
        return (kept.sum() * x).tanh(), kept

    fast = compiled(function, fullgraph=True)
    for x in torch.randn(3, 9):
        assert_close(fast(x), function(x))
    assert "aten.index.Tensor" in graphs()[-1].in_pytorch


def test_branches_and_symbols_that_turn_out_constant():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * torch.tensor([1.0, 2.0, 3.0]),)) + 1

    fast = compiled(function, dynamic=True)
    for x in (torch.ones(3), -torch.ones(3)):
        assert_close(fast(x), function(x))
    assert graphs()[-1].in_pytorch == {"cond": 1}


def test_random_ops_draw_what_eager_mode_draws():
    def function(x):
        return torch.rand(8) - torch.rand(8), nn.functional.dropout(x, 0.5) + torch.randn_like(x)

    x, draws = torch.ones(8, 8), []
    for each in (compiled(function), function):
        torch.manual_seed(1)
        draws.append([each(x), each(x)])
    assert_close(*draws)
    assert not torch.equal(draws[0][0][0], draws[0][1][0])


def test_outputs_have_the_strides_and_aliases_of_eager_mode():
    def function(x):
        y = x * 2
        return y, y[1:, 0], x.mT, x.permute(2, 0, 1).sin(), (x + 1)[:, ::2], x.sum(0).expand(2, 4, 5)

    x = torch.randn(4, 4, 5)[1:]
    found, expected = compiled(function)(x), function(x)
    assert_close(found, expected, check_stride=True)
    found[0].zero_()
    assert not found[1].any()
    assert found[2].data_ptr() == x.data_ptr()


def test_writes_reach_the_caller_and_bad_indices_raise():
    def function(cache, position, row):
        cache[position] = row
        return cache.sum()

    fast, cache = compiled(function), torch.zeros(4, 3, dtype=torch.bfloat16)
    row = torch.ones(3, dtype=torch.bfloat16)
    assert fast(cache, torch.tensor([-1]), row) == 3
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        fast(cache, torch.tensor([4]), row)
    assert cache.sum(1).tolist() == [0, 0, 0, 3]


def test_options_are_those_of_optimize():
    x, fired = torch.randn(64), []
    for options in ({"rules": []}, {"fast_math": True}):
        assert_close(compiled(lambda x: (x.sin() + 1).exp(), options=options)(x), (x.sin() + 1).exp())
        fired.append(graphs()[-1].report.fired)
    assert not fired[0]
    assert fired[1]
    with pytest.raises(Exception, match="Did you mean 'fast_math'"):
        compiled(lambda x: x + 1, options={"fastmath": True})(x)
