"""How many windows go through the model at a time."""

import singe
from singe.models.whisper._decoding import Model

_ON_CPU, _MOST_ON_GPU = 8, 64
_SHARE_OF_MEMORY = 1 / 8  # for keys and values; the encoder and the smaller batches need room too


def default_batch_size(model: Model, rows: int) -> int:
    """For a search with so many `rows` for each window."""
    if not model.device.is_accelerator:
        return _ON_CPU
    dims, itemsize = model.dims, model.decoder.positional_embedding.dtype.itemsize
    entries = dims.n_text_layer * (dims.n_audio_ctx + rows * dims.n_text_ctx)
    nbytes = 2 * entries * dims.n_text_state * itemsize
    fitting = int(_SHARE_OF_MEMORY * singe.cuda.mem_get_info(str(model.device))[1] / nbytes)
    return min(1 << max(fitting.bit_length() - 1, 0), _MOST_ON_GPU)


def padded_size(count: int, most: int, device: singe.device) -> int:
    """A GPU takes a power of four or `most`, since spare rows cost it less than another plan."""
    if not device.is_accelerator:
        return count
    return min(4 ** (((count - 1).bit_length() + 1) // 2), most)
