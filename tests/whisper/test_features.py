import numpy as np
import pytest

import singe
from singe.data.audio import log_mel_spectrogram, pad_or_trim
from support.sounds import write_sound
from support.whisper import babble


@pytest.mark.parametrize("n_mels", [80, 128])
def test_log_mel_matches_transformers_for_each_clip_of_a_batch(n_mels):
    transformers = pytest.importorskip("transformers")
    clips = [babble(2), babble(1.3, seed=1) / 300]
    extractor = transformers.WhisperFeatureExtractor(feature_size=n_mels)
    expected = extractor(clips, sampling_rate=16_000, return_tensors="np").input_features
    mel = log_mel_spectrogram(np.stack([pad_or_trim(clip) for clip in clips]), n_mels)
    assert (mel.shape, mel.dtype) == ((2, n_mels, 3000), singe.float32)
    np.testing.assert_allclose(mel.numpy(), expected, atol=1e-4)


def test_log_mel_runs_on_the_device_in_float32_even_under_autocast(device):
    expected = log_mel_spectrogram(np.pad(babble(1), (0, 800)))
    with singe.autocast(device):
        mel = log_mel_spectrogram(babble(1).astype(np.float64), padding=800, device=device)
    assert (mel.shape, mel.device) == ((80, 105), device)
    np.testing.assert_allclose(mel.numpy(), expected.numpy(), atol=1e-4)


def test_log_mel_reads_a_path_and_refuses_unscaled_integers(tmp_path):
    with pytest.raises(ValueError, match="floats from -1 to 1, not int16"):
        log_mel_spectrogram(np.zeros(1000, np.int16))
    write_sound(tmp_path / "a.flac", [babble(1)], 16_000)
    from_file, from_samples = map(log_mel_spectrogram, (tmp_path / "a.flac", babble(1)))
    np.testing.assert_allclose(from_file.numpy(), from_samples.numpy(), atol=0.02)


@pytest.mark.parametrize("kind", [np.array, singe.tensor])
def test_pad_or_trim_keeps_the_kind_of_array(kind):
    values = kind([[1, 2, 3], [4, 5, 6]])
    assert type(pad_or_trim(values, 2)) is type(values)
    assert pad_or_trim(values, 2).tolist() == [[1, 2], [4, 5]]
    assert pad_or_trim(values, 3, axis=0).tolist() == [[1, 2, 3], [4, 5, 6], [0, 0, 0]]
    assert pad_or_trim(values[0, :0]).shape == (480_000,)
