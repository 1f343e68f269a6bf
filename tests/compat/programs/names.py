"""Tests of PyTorch's names, which test_run.py runs under `singe run`."""

import collections
import hashlib
import importlib
import typing
from pathlib import Path

import pytest
import torch
from torch import nn

import singe
from singe.compat._catalog import _entries


@pytest.mark.parametrize("path", _entries)
def test_every_module_imports_and_is_its_parents_attribute(path):
    module = importlib.import_module(path)
    parent, _, name = path.rpartition(".")
    found = getattr(importlib.import_module(parent), name) if parent else module
    assert found is module or found is getattr(module, name)  # as `nn.utils.weight_norm` is


def test_torch_has_singes_things_but_not_its_own_modules():
    from torch.nn.modules.batchnorm import _BatchNorm
    from torch.utils.data.dataloader import DataLoader

    assert torch.Tensor is singe.Tensor and DataLoader is singe.data.DataLoader
    assert isinstance(nn.BatchNorm2d(1), _BatchNorm) and vars(torch.optim)["SGD"] is singe.optim.SGD
    assert torch.jit is not singe.jit and torch.profiler is not singe.profiler
    assert not any(hasattr(torch, name) for name in ("trainer", "data", "models", "_engine"))
    exec("from torch.nn import *", names := {})
    assert names["Linear"] is nn.Linear


def test_flags_are_set_through_an_imported_backend():
    import torch.backends.cudnn as cudnn

    with cudnn.flags(deterministic=True):
        assert singe.are_deterministic_algorithms_enabled()
    assert not singe.are_deterministic_algorithms_enabled()


def test_one_flag_sets_the_precision_of_products_and_convolutions():
    for precision in ("tf32", "ieee"):
        torch.backends.fp32_precision = precision
        flags = singe.backends.cuda.matmul.allow_tf32, singe.backends.cudnn.allow_tf32
        assert flags == (precision == "tf32",) * 2 and torch.backends.fp32_precision == precision


def test_a_patch_to_init_reaches_the_layers(monkeypatch):
    monkeypatch.setattr(nn.init, "uniform_", lambda tensor, *args: tensor.data.fill_(7))
    assert nn.Linear(1, 1).weight.item() == 7
    monkeypatch.undo()
    assert nn.Linear(1, 1).weight.item() != 7


def test_text_has_pytorchs_name():
    assert (str(torch.int64), torch.ones(1).type()) == ("torch.int64", "torch.FloatTensor")
    assert (2, 9) < torch.__version__ < "10" and torch.__version__ >= "2.13"
    assert torch.version.cuda is None


def test_switches_are_off():
    assert not (torch.jit.is_tracing() or torch.jit.is_scripting() or torch.compiler.is_compiling())
    assert not (torch.distributed.is_available() or torch.distributed.is_initialized())
    assert torch.jit.script(abs) is torch.compiler.disable(recursive=False)(abs) is abs


@pytest.mark.parametrize(
    "use, message",
    [
        ("torch.distributed.init_process_group('gloo')", "init_process_group; .*mpiexec"),
        ("nn.parallel.DistributedDataParallel(nn.ReLU())", "DistributedDataParallel; .*mpiexec"),
        ("type('Mine', (torch.fx.Tracer,), {})()", "torch.fx.Tracer; .*hooks"),
        ("torch.fx.symbolic_trace(nn.ReLU())", "symbolic_trace"),
        ("torch.jit.script(nn.ReLU())", "torch.jit.script; .*state_dict"),
        ("torch.jit.trace(abs, 1)", "torch.jit.trace"),
        ("torch.cuda.Stream()", "torch.cuda.Stream; leave it out"),
        ("torch.utils.cpp_extension.load('a', [])", "cpp_extension.load; .*array_op"),
        ("torch.overrides.TorchFunctionMode()", "TorchFunctionMode"),
        ("torch.ops.load_library('a.so')", "a.so: .*array_op"),
        ("torch.ops.aten.add", "torch.ops.aten.add"),
        ("torch.nn.Nothing", "singe has no torch.nn.Nothing"),
        ("__import__('torchvision').ops.nms()", "pip install --no-deps torchvision"),
    ],
)
def test_what_is_missing_raises_with_its_name(use, message):
    with pytest.raises((NotImplementedError, AttributeError, OSError), match=message):
        eval(use)


def test_a_missing_class_can_be_imported_and_tested_against():
    from torch.distributed.tensor.placement_types import Shard

    assert not isinstance(torch.ones(1), Shard | torch.fx.Proxy)


def test_a_subclass_that_wants_the_results_of_ops_is_refused():
    class Kept(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return super().__torch_function__(func, types, args, kwargs)

    for make in (lambda: Kept([1.0]), lambda: torch.ones(1).as_subclass(Kept)):
        with pytest.raises(NotImplementedError, match="__torch_function__, which Kept needs"):
            make()


def test_a_parameters_subclass_may_be_made_in_new():
    class Tagged(nn.Parameter):
        def __new__(cls, data):
            return torch.Tensor._make_subclass(cls, data, False)

    tagged = Tagged(torch.ones(2))
    assert type(tagged) is Tagged and tagged.tolist() == [1, 1] and not tagged.requires_grad


def test_a_custom_op_has_only_the_gradient_that_it_is_given():
    @torch.library.custom_op("test::scale", mutates_args=())
    def scale(x, factor=2.0):
        return torch.from_numpy(x.numpy() * factor)

    x = torch.ones(1, requires_grad=True)
    with pytest.raises(NotImplementedError, match="test::scale has no gradient"):
        scale(x).backward()
    scale.register_autograd(
        lambda ctx, grad: (grad * ctx.factor, None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
    )
    (y := torch.ops.test.scale(x, factor=3.0)).backward()
    assert (y.item(), x.grad.item()) == (3, 3)


def test_foreach_takes_lists_and_numbers():
    first, second = [torch.ones(1), torch.full((1,), 2)], [torch.full((1,), 3.0)] * 2
    first[1] = first[1].float()
    assert torch._foreach_addcmul_(first, second, second, [1, 2]) is None
    torch._foreach_maximum_(first, 15)
    assert torch.cat(torch._foreach_add(first, second, alpha=2)).tolist() == [21, 26]


def test_a_tree_is_taken_apart_and_put_together():
    from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

    Pair = collections.namedtuple("Pair", "a b")
    leaves, spec = tree_flatten(tree := {"x": [1, Pair(2, ())], "y": None})
    assert leaves == [1, 2, None] and tree_unflatten(leaves, spec) == tree
    assert tree_map(max, Pair(1, [5]), Pair(2, [3])) == Pair(2, [5])


def test_trees_are_mapped_key_by_key():
    from torch.utils._pytree import tree_map

    assert tree_map(pow, {"a": 2, "b": [3]}, {"b": [2], "a": 3}) == {"a": 8, "b": [9]}
    counts = collections.defaultdict(int, a=collections.deque([-1], 2))
    assert repr(tree_map(abs, counts)) == repr(counts).replace("-", "")
    with pytest.raises(ValueError, match="differ"):
        tree_map(pow, {"a": 2}, {"b": 2})


def test_an_assertion_on_a_tensor_gives_its_message():
    with pytest.raises(RuntimeError, match="a label is negative"):
        torch._assert_async(torch.tensor(False), "a label is negative")


def test_jit_isinstance_looks_inside():
    assert torch.jit.isinstance({"a": [torch.ones(1)]}, dict[str, list[torch.Tensor]])
    assert torch.jit.isinstance(None, typing.Optional[tuple[int, str]])  # noqa: UP045
    assert not torch.jit.isinstance((1, 2), tuple[int, str])


def test_a_type_can_be_given_its_own_collation(monkeypatch):
    from torch.utils.data._utils.collate import default_collate, default_collate_fn_map

    monkeypatch.setitem(default_collate_fn_map, set, lambda batch, collate_fn_map: max(batch))
    assert default_collate([{"a": {1}}, {"a": {1, 2}}]) == {"a": {1, 2}}


def test_data_parallel_is_a_wrapper():
    model = nn.DataParallel(layer := nn.Linear(1, 1))
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    assert torch.equal(model(torch.ones(1)), layer(torch.ones(1)))


def test_the_hub_keeps_only_a_download_with_the_right_hash(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    torch.save({"w": torch.ones(1)}, source := tmp_path / "net-0000.pth")
    with pytest.raises(RuntimeError, match="has the hash"):
        torch.hub.load_state_dict_from_url(source.as_uri(), check_hash=True)
    assert not list(Path(torch.hub.get_dir(), "checkpoints").iterdir())
    source = source.rename(tmp_path / f"net-{hashlib.sha256(source.read_bytes()).hexdigest()}.pth")
    torch.hub.load_state_dict_from_url(source.as_uri(), check_hash=True)
    source.unlink()
    assert torch.hub.load_state_dict_from_url(source.as_uri())["w"].item() == 1


def test_singes_transforms_stand_in_for_torchvision():
    from torchvision import datasets, models, transforms

    assert transforms.ToTensor is singe.data.transforms.ToTensor
    assert datasets.MNIST is singe.data.datasets.MNIST and models.resnet18 is singe.models.resnet18
