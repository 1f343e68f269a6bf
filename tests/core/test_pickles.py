import pickle
from pathlib import Path

import singe


def test_what_the_first_release_pickled_still_loads():
    saved = pickle.loads(Path(__file__).with_name("pickle_v1.pkl").read_bytes())
    assert (saved["tensor"].tolist(), saved["tensor"].dtype) == ([1.5, 2], singe.bfloat16)
    assert saved["shape"].numel() == 6 and saved["device"] is singe.device("cpu")
    assert saved["model"](singe.ones(2)).tolist() == [6]
    assert list(saved["model"].state_dict()) == ["0.weight", "0.bias"]
