"""Layers, losses, optimizers, loaders, the Learner and the recorders explain every argument."""

import inspect
import re

import pytest

import singe
from singe import data, nn, optim, trainer
from singe.nn._docstrings import docstring_for, with_details_of
from singe.record import PyTorchRecorder, SafetensorsRecorder


def public(module):
    found = (getattr(module, name) for name in dir(module) if not name.startswith("_"))
    return [each for each in found if inspect.isclass(each) or inspect.isfunction(each)]


def methods(cls):
    return [each for each in public(cls) if each.__name__ != "load_state_dict"]


DOCUMENTED = [
    *(each for each in public(nn) if inspect.isclass(each) and issubclass(each, nn.Module)),
    *filter(inspect.isclass, [*public(optim), *public(optim.swa_utils)]),
    *public(optim.lr_scheduler),
    *public(data),
    *public(data.datasets),
    *public(trainer),
    *methods(trainer.Learner),
    PyTorchRecorder,
    *methods(PyTorchRecorder),
    SafetensorsRecorder,
    SafetensorsRecorder.save,
    singe.load,
    singe.save,
]


def explained(thing):
    """The names that start an entry of a section. A class's constructor may hold the section."""
    text = f"{inspect.getdoc(thing)}\n\n{inspect.getdoc(thing.__init__)}"
    sections = re.findall(r"(?m)^(?:Args|Attributes):\n((?:    .*\n)+)", f"{text}\n")
    entries = re.findall(r"(?m)^    (\w+(?:, \w+)*): \S", "".join(sections))
    return {name for entry in entries for name in entry.split(", ")}


def unexplained(thing):
    names = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing).parameters
    wanted = {name for name in names if not name.startswith("_")} - {"self", "args", "kwargs"}
    return wanted - explained(thing)


def test_every_argument_is_explained():
    assert len(DOCUMENTED) > 250
    assert not {each.__qualname__: names for each in DOCUMENTED if (names := unexplained(each))}


def test_an_argument_that_is_only_mentioned_is_not_explained():
    def layer(width, depth, bias):
        """Adds a bias.

        Args:
            width: As wide as the
                depth: is.
        """

    assert unexplained(layer) == {"depth", "bias"}


@pytest.mark.parametrize(
    "layer, kept, dropped",
    [(nn.Dropout, "inplace", "training"), (nn.ZeroPad2d, "padding", "value")],
)
def test_a_layer_leaves_out_the_arguments_that_it_does_not_take(layer, kept, dropped):
    assert kept in explained(layer) and dropped not in explained(layer)


def test_a_relative_gives_its_details_but_not_its_summary():
    @with_details_of(nn.Linear)
    class Narrow:
        """Its own summary."""

        def __init__(self, bias): ...

    assert Narrow.__doc__.startswith("Its own summary.\n\n`weight` is")
    assert explained(Narrow) == {"bias"}
    assert docstring_for(nn.Softmax2d, nn.ReLU) == "max(x, 0), for each element x."
