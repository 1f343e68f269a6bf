import pytest

from singe.data import HuggingFaceDataset
from support.script_datasets import skip_without_package_index

pytestmark = pytest.mark.usefixtures("cache")

SCRIPT = """
import datasets
from PIL import Image

with open({log!r}, "a") as log:
    log.write("ran ")

class Words(datasets.GeneratorBasedBuilder):
    BUILDER_CONFIGS = [datasets.BuilderConfig("lower"), datasets.BuilderConfig("upper")]

    def _info(self):
        features = {{"word": datasets.Value("string"), "image": datasets.Image()}}
        return datasets.DatasetInfo(features=datasets.Features(features))

    def _split_generators(self, dl_manager):
        file = self.config.data_files["train"][0] if self.config.data_files else "words.txt"
        return [datasets.SplitGenerator("train", {{"path": dl_manager.download(file)}})]

    def _generate_examples(self, path):
        for key, word in enumerate(open(path).read().split()):
            image = Image.new("L", (1, 1), len(word))
            yield key, {{"word": getattr(word, self.config.name)(), "image": image}}
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "words"
    folder.mkdir()
    (folder / "words.py").write_text(SCRIPT.format(log=str(folder / "log")))
    (folder / "words.txt").write_text("a bc")
    return folder


@pytest.mark.parametrize("source", ["words", "words/", "words/words.py", "words/."])
@pytest.mark.parametrize("options", [{}, {"streaming": True}, {"trust_remote_code": "False"}])
def test_a_script_is_refused_before_it_runs(folder, source, options):
    with pytest.raises((ValueError, TypeError), match="trust_remote_code"):
        HuggingFaceDataset(f"{folder.parent}/{source}", "upper", **options)
    assert not (folder / "log").exists()


def test_a_trusted_script_runs_once_for_each_state_of_its_files(folder):
    skip_without_package_index()

    def load(**options):
        dataset = HuggingFaceDataset(folder, "upper", trust_remote_code=True, **options)
        return [(sample["word"], sample["image"].item()) for sample in dataset]

    assert load() == [("A", 1), ("BC", 2)]
    log = (folder / "log").read_text()
    assert load(streaming=True) == load()
    with pytest.raises(ValueError, match="trust_remote_code=True"):
        HuggingFaceDataset(folder, "upper", trust_remote_code=False)
    assert (folder / "log").read_text() == log

    (folder / "words.txt").unlink()
    with pytest.raises(RuntimeError, match=r"(?s)words\.py failed.*FileNotFoundError"):
        load()


def test_a_script_takes_data_files(folder):
    skip_without_package_index()
    (folder / "more.txt").write_text("def")
    files = str(folder / "more.txt")
    (sample,) = HuggingFaceDataset(folder, "upper", trust_remote_code=True, data_files=files)
    assert sample["word"] == "DEF"
