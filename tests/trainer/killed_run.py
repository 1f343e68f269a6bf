"""The run that test_resume.py kills. It prints each step, and at last its history and weights."""

import json
import sys

import singe
from support.training import bits, learner, loaders


class Announce:
    def on_step_end(self, learner):
        print("step", learner.step, flush=True)


if __name__ == "__main__":
    directory, device = sys.argv[1:]
    singe.use_deterministic_algorithms(True)
    trainer = learner(
        directory, device=device, period=200, checkpoint_every=1, callbacks=[Announce()]
    )
    history = trainer.fit(*loaders(114), epochs=25, resume=True)
    print(json.dumps([history, {name: data.hex() for name, data in bits(trainer.model).items()}]))
