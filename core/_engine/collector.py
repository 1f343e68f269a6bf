"""Keeps Python's garbage collector out of a step.

A step's objects all die with it, by reference count. The collector would still scan them, and every
so often the whole heap, so while a step is recorded it waits for far more objects.
"""

import gc

_OBJECTS_A_STEP = 200_000
_usual = gc.get_threshold()


def postpone_collection() -> bool:
    """Returns whether the caller has to resume it, which it hasn't if another step will."""
    global _usual
    threshold = gc.get_threshold()
    if not 0 < threshold[0] < _OBJECTS_A_STEP:
        return False
    _usual = threshold
    gc.set_threshold(_OBJECTS_A_STEP, *threshold[1:])
    return True


def resume_collection() -> None:
    """A threshold that the program has set meanwhile stays."""
    if gc.get_threshold()[0] == _OBJECTS_A_STEP:
        gc.set_threshold(*_usual)
