"""The mode and the loop in which a model writes text."""

import contextlib
from collections.abc import Callable, Iterator

import singe
from singe import Tensor, nn
from singe._ops.loops import trusted
from singe.nn._hooks import global_hooks
from singe.nn._modes import in_eval_mode


@contextlib.contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Every submodule gets its own mode back."""
    with in_eval_mode(model), singe.no_grad():
        yield


def repeat_while(
    condition: Callable[[], Tensor], step: Callable[[], None], model: nn.Module
) -> None:
    """`step` runs `model`, and keeps its state by writing to tensors."""
    if _is_plain(model):
        singe.while_loop(lambda _: condition(), trusted(lambda _: step()), None)
    else:
        while condition():
            singe.jit(step)()


def _is_plain(model: nn.Module) -> bool:
    """Whether it runs only our own code. A user's hook expects to be called for each token."""
    return not global_hooks and all(
        type(module).__module__.startswith("singe.")
        and not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
        for module in model.modules()
    )
