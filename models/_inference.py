"""The mode and the loop in which a model writes text."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import singe
from singe import Tensor, nn
from singe._engine.recall import Recall
from singe._ops.loops import trusted
from singe.nn._hooks import global_hooks
from singe.nn._modes import in_eval_mode


@contextlib.contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Every submodule gets its own mode back."""
    with in_eval_mode(model), singe.no_grad():
        yield


def repeat_while(
    condition: Callable[[], Tensor],
    step: Callable[[], None],
    model: nn.Module,
    recall: Recall | None = None,
    state: Sequence[object] = (),
) -> None:
    """`step` runs `model`, and keeps its state by writing to tensors.

    A `recall` keeps the loop for the next call. `state` then has all that it reads but the model.
    """

    def loop() -> None:
        singe.while_loop(lambda _: condition(), trusted(lambda _: step()), None)

    modules = list(model.modules())
    if global_hooks or not all(map(_is_plain, modules)):
        while condition():
            singe.jit(step)()
    elif recall is None:
        loop()
    else:
        recall(loop, [*state, *itertools.chain.from_iterable(map(_read_by, modules))])


def _is_plain(module: nn.Module) -> bool:
    """Whether it runs only our own code. A user's hook expects to be called for each token."""
    own = vars(module)
    is_changed = own["_forward_hooks"] or own["_forward_pre_hooks"] or "forward" in own
    return type(module).__module__.startswith("singe.") and not is_changed


def _read_by(module: nn.Module) -> list[object]:
    """All that the forward pass of a plain module depends on, but for its children's state."""
    registries = (module._parameters, module._buffers, module._modules, module._computed)
    members = [member for registry in registries for member in registry.values()]
    return [module, type(module).forward, *vars(module).values(), *members]
