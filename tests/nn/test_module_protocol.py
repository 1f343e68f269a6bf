"""The overrides and hooks of a Module run as PyTorch's do: in its order, with its arguments."""

import copy
import io
import pickle

import pytest
import torch

import singe
import singe.nn
from singe import nn
from singe.record import PyTorchRecorder, SafetensorsRecorder


def same_in_pytorch(scenario):
    """A test that `scenario(lib)` gives the same for both libraries."""

    def test():
        expected = scenario(torch)
        assert expected
        assert scenario(singe) == expected

    return test


def plain(state):
    return [(k, v.tolist() if hasattr(v, "tolist") else v) for k, v in state.items()]


def spies(lib, log):
    """A tree of modules that note each override and hook as it runs."""

    class Spy(lib.nn.Module):
        _version = 3

        def __init__(self, name, **children):
            super().__init__()
            self.name, self.weight = name, lib.nn.Parameter(lib.ones(1))
            self.register_buffer("count", lib.zeros((), dtype=lib.int64))
            self.register_buffer("cache", lib.ones(1), persistent=False)
            for key, child in children.items():
                self.add_module(key, child)
            self.register_state_dict_pre_hook(self.noting("before saving"))
            self.register_state_dict_post_hook(self.noting("after saving"))
            self._register_state_dict_hook(self.noting("after saving, privately"))
            self.register_load_state_dict_pre_hook(self.noting("before loading"))
            self._register_load_state_dict_pre_hook(self.noting("with no module"))
            self._register_load_state_dict_pre_hook(self.noting("with it"), with_module=True)
            self.register_load_state_dict_post_hook(self.noting("after loading"))

        def noting(self, event):
            def shown(value):
                if isinstance(value, dict):
                    return plain(value)
                if isinstance(value, list | tuple):
                    return [shown(each) for each in value]
                return getattr(value, "name", value)

            return lambda *arguments: log.append((self.name, event, shown(arguments)))

        def get_extra_state(self):
            self.noting("get")()
            return {"name": self.name}

        def set_extra_state(self, state):
            self.noting("set")(state)

        def state_dict(self, *args, **kwargs):
            self.noting("state_dict")(kwargs.get("prefix"))
            return super().state_dict(*args, **kwargs)

        def _save_to_state_dict(self, *arguments):
            self.noting("save")(*arguments)
            super()._save_to_state_dict(*arguments)

        def _load_from_state_dict(self, *arguments):
            self.noting("load")(*arguments)
            super()._load_from_state_dict(*arguments)
            self.noting("loaded")(self.weight.item())

        def _apply(self, fn, recurse=True):
            self.noting("apply")(recurse, str(fn(lib.ones(1)).dtype).rpartition(".")[2])
            return super()._apply(fn, recurse)

    return Spy("root", a=Spy("a", b=Spy("a.b")), ab=Spy("ab"))


@same_in_pytorch
def test_the_order_and_arguments_of_saving(lib):
    state = spies(lib, log := []).state_dict(prefix="model.")
    return log, plain(state), state._metadata


@pytest.mark.parametrize("assign", [False, True])
def test_the_order_and_arguments_of_loading(assign):
    def scenario(lib):
        model = spies(lib, log := [])
        state = model.state_dict()
        state["a.b.weight"] = lib.full((1,), 5.0)
        state.update({"a.cache": lib.ones(1), "a.c.weight": 1, "a": 2, "ab.weight.0": 3})
        del state["ab.count"], state["a._extra_state"]
        return log, tuple(model.load_state_dict(state, strict=False, assign=assign))

    assert scenario(singe) == scenario(torch)


@same_in_pytorch
def test_every_conversion_goes_through_apply(lib):
    model = spies(lib, log := [])
    model.half().bfloat16().double().float().cpu().to(lib.float64).to("cpu", lib.float32)
    model.to_empty(device="cpu").to_empty(device="cpu", recurse=False).type(lib.float64)
    return log, model.a.count.is_floating_point()


@same_in_pytorch
def test_apply_reaches_parameters_gradients_and_buffers(lib):
    model = spies(lib, [])
    (model.a.weight * 3).sum().backward()
    weight = model.a.weight
    model._apply(lambda tensor: tensor + 1)
    model._apply(lambda tensor: tensor.mul_(2), recurse=False)
    kept = weight is model.a.weight, weight.is_leaf, weight.requires_grad
    return plain(model.state_dict()), model.cache.tolist(), weight.grad.tolist(), kept


def test_an_override_of_apply_moves_a_plain_tensor(device):
    class Masked(nn.Module):
        mask = singe.ones(2)

        def _apply(self, fn):
            self.mask = fn(self.mask)
            return super()._apply(fn)

    model = getattr(nn.Sequential(Masked()), device)().half()
    assert (model[0].mask.dtype, model[0].mask.device.type) == (singe.float16, device)


@same_in_pytorch
def test_hooks_rename_keys_and_forgive_others(lib):
    def save_as_old(module, state, prefix, metadata):
        state[prefix + "w"] = state.pop(prefix + "weight")

    def load_from_old(module, state, prefix, *others):
        state[prefix + "weight"] = state.pop(prefix + "w") + 1

    model = lib.nn.Sequential(lib.nn.Linear(1, 1, bias=False))
    lib.nn.init.ones_(model[0].weight)
    model[0].register_load_state_dict_pre_hook(load_from_old)
    model.register_load_state_dict_post_hook(lambda module, report: report.unexpected_keys.clear())
    with model[0].register_state_dict_post_hook(save_as_old):
        state = model.state_dict() | {"junk": 0}
    model.load_state_dict(state)
    model._register_state_dict_hook(lambda module, state, *others: {"replaced": plain(state)})
    return list(state), model.state_dict()


@same_in_pytorch
def test_an_override_may_resize_a_buffer_or_add_a_child(lib):
    class Growing(lib.nn.Module):
        def _load_from_state_dict(self, state, prefix, *others):
            self.register_buffer("table", lib.zeros_like(state[prefix + "table"]))
            self.head = lib.nn.PReLU()
            super()._load_from_state_dict(state, prefix, *others)

    (model := Growing()).load_state_dict({"table": lib.ones(3), "head.weight": lib.ones(1)})
    return plain(model.state_dict())


@same_in_pytorch
def test_assigning_shares_memory_and_keeps_requires_grad(lib):
    layer = lib.nn.Linear(1, 1)
    layer(lib.ones(1)).backward()
    layer.bias.requires_grad_(False)
    state = {"weight": lib.ones(1, 1).double(), "bias": lib.ones(1).double().requires_grad_()}
    layer.load_state_dict(state, assign=True)
    state["weight"].add_(1)
    return [(each.tolist(), each.requires_grad, each.grad) for each in layer.parameters()]


@same_in_pytorch
def test_the_other_overrides(lib):
    class Mixin:
        def __init__(self, size):
            self.size = size

    class Custom(lib.nn.Module, Mixin):
        call_super_init = True

        def forward(self, x):
            return x + 1

        def _call_impl(self, *args):
            return 10 * super()._call_impl(*args)

        def _get_name(self):
            return "Renamed"

        def extra_repr(self):
            return ""

        def __setstate__(self, state):
            super().__setstate__(state | {"is_copy": True})

    model = copy.deepcopy(Custom(size=4))
    model.register_forward_hook(lambda module, args, result: result + 1)
    model.register_buffer("hidden", lib.ones(1))
    model._non_persistent_buffers_set.add("hidden")
    return model(1), model.size, model.is_copy, repr(model), list(model.state_dict())


@same_in_pytorch
def test_the_versions_of_layers(lib):
    return lib.nn.Sequential(lib.nn.Conv1d(1, 1, 1), lib.nn.BatchNorm1d(1)).state_dict()._metadata


def test_a_post_hook_that_returns_something_is_refused():
    layer = nn.Linear(1, 1)
    state = layer.state_dict()
    layer.register_state_dict_post_hook(lambda module, state, *others: state)
    layer.register_load_state_dict_post_hook(lambda module, report: report)
    for action in (layer.state_dict, lambda: layer.load_state_dict(state)):
        with pytest.raises(RuntimeError, match="must return None"):
            action()


def test_compile_jits_a_module_in_place():
    layer, x = nn.Linear(2, 2), singe.ones(2)
    expected = layer(x).tolist()
    layer.compile(mode="default")
    assert type(layer) is type(singe.jit(nn.Linear(1, 1))) and layer(x).tolist() == expected


def test_set_submodule_replaces_only_submodules():
    model = nn.Sequential(nn.Linear(1, 1))
    for target, strict in (("0.weight", False), ("0.absent", True)):
        with pytest.raises(AttributeError, match="not a submodule"):
            model.set_submodule(target, nn.ReLU(), strict)


class Tagger(nn.Linear):
    _version = 7

    def __init__(self, labels=()):
        super().__init__(1, 1)
        self.labels, self.loaded_version = list(labels), None
        self.register_buffer("spread", singe.ones(1).expand(3), persistent=False)

    def get_extra_state(self):
        return {"labels": self.labels, "scale": singe.ones(1)}

    def set_extra_state(self, state):
        self.labels[:] = state["labels"]

    def _load_from_state_dict(self, state, prefix, metadata, *others):
        self.loaded_version = metadata.get("version")
        super()._load_from_state_dict(state, prefix, metadata, *others)


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_load_undoes_what_overrides_did(assign, error):
    def interrupt(module, report):
        raise KeyboardInterrupt

    model = nn.Sequential(Tagger("ab"))
    model(singe.ones(1)).backward()
    view, before = model[0].weight.detach(), model[0].weight.item()
    if error is KeyboardInterrupt:
        model.register_load_state_dict_post_hook(interrupt)
    with pytest.raises(error):
        state = nn.Sequential(Tagger("xyz"), nn.PReLU()).double().state_dict()
        model.load_state_dict(state, assign=assign)
    assert (model[0].labels, model[0].loaded_version) == (["a", "b"], None)
    assert (model[0].weight.item(), model[0].weight.grad.item()) == (before, 1)
    view.zero_()
    assert model[0].weight.item() == 0


def save_with_pytorch(state, file):
    state = copy.copy(state)
    state.update(torch.load(saved(singe.save, state), weights_only=True))
    torch.save(state, file)


def saved(save, state):
    save(state, file := io.BytesIO())
    file.seek(0)
    return file


@pytest.mark.parametrize("save", [singe.save, PyTorchRecorder().save, save_with_pytorch])
@pytest.mark.parametrize("load", [singe.load, PyTorchRecorder().read])
def test_extra_state_and_versions_survive_a_file(save, load):
    model = nn.Sequential(Tagger())
    model.load_state_dict(load(saved(save, nn.Sequential(Tagger("xy")).state_dict())))
    assert (model[0].labels, model[0].loaded_version) == (["x", "y"], 7)


def test_pytorch_reads_our_versions():
    state = torch.load(saved(singe.save, Tagger().state_dict()), weights_only=True)
    assert state._metadata == {"": {"version": 7}}


def test_a_record_keeps_versions_and_says_that_it_lacks_extra_state():
    record, model = PyTorchRecorder().load(saved(singe.save, Tagger("xy").state_dict())), Tagger()
    with pytest.raises(RuntimeError, match=r"_extra_state .*use singe\.load"):
        model.load_state_dict(record)
    model.load_state_dict(singe.load(saved(singe.save, record)), strict=False)
    assert model.loaded_version == 7


def test_only_the_tensors_that_are_used_are_read_from_a_record():
    state = {"0.weight": singe.ones(1), "0.unused": singe.ones(1), "other": singe.ones(1)}
    record = SafetensorsRecorder().load(saved(SafetensorsRecorder().save, state))
    nn.Sequential(nn.PReLU()).load_state_dict(record, strict=False)
    assert len(record._tensors) == 1


@pytest.mark.parametrize("extra", [["a"], [], {"scale": singe.ones(1)}, None])
def test_safetensors_refuses_extra_state_that_is_no_tensor(extra):
    with pytest.raises(TypeError, match=r"'0\._extra_state'.*use singe\.save"):
        saved(SafetensorsRecorder().save, {"0._extra_state": extra})


def note_module(module, *arguments):
    module.was_loaded = True


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_the_hooks_of_a_copy_are_given_the_copy(duplicate):
    layer = nn.Linear(1, 1)
    layer.register_load_state_dict_pre_hook(note_module)
    (twin := duplicate(layer)).load_state_dict(layer.state_dict())
    assert twin.was_loaded and not hasattr(layer, "was_loaded")
