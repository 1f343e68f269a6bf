"""A model whose state dict holds more than tensors."""

import pytest

from singe import nn
from singe.trainer import WeightAveraging
from support.training import At, learner, loaders, network


class Tagged(nn.Identity):
    tags = ()

    def get_extra_state(self):
        return {"tags": self.tags}

    def set_extra_state(self, state):
        self.tags = state["tags"]


def tagged(folder, last=Tagged, **options):
    model = nn.Sequential(network(), last())
    return learner(folder, model=model, jit=False, averaging=WeightAveraging(), **options)


def test_a_resume_and_a_load_bring_it_back(tmp_path):
    tag = At(2, lambda learner: setattr(learner.model[1], "tags", ("noun", "verb")))
    tagged(tmp_path, callbacks=[tag]).fit(*loaders())
    resumed, loaded = tagged(tmp_path), tagged(tmp_path)
    resumed.fit(*loaders(), 2, resume=True)
    loaded.load("last")
    assert resumed.model[1].tags == loaded.model[1].tags == ("noun", "verb")


def test_a_checkpoint_without_it_leaves_the_models_own(tmp_path):
    tagged(tmp_path, nn.Identity).fit(*loaders())
    later = tagged(tmp_path)
    later.model[1].tags = ("noun",)
    later.load("last")
    assert later.model[1].tags == ("noun",)


def test_what_no_checkpoint_can_hold_is_refused_before_training(tmp_path):
    trainer = tagged(tmp_path)
    trainer.model[1].tags = object()
    with pytest.raises(TypeError, match="can't hold the state of the model"):
        trainer.fit(*loaders())
    assert trainer.step == 0
