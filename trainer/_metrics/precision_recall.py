"""The area under the curve of precision against recall."""

from __future__ import annotations

import numpy as np

from singe.trainer._metrics.ranking import AUROC


class AUCPR(AUROC):
    """Average precision: the mean, over a class's members, of the precision at each one's score.

    That is scikit-learn's `average_precision_score`, averaged over the classes that have members.
    It suits rare classes better than `AUROC`.

    Args:
        options: Those of `Accuracy`.
    """

    name = "aucpr"

    def _area(self, members: np.ndarray, others: np.ndarray) -> float | None:
        if not len(members):
            return None
        hits, false_alarms = (
            len(each) - np.sort(each).searchsorted(members) for each in (members, others)
        )
        return float(np.mean(hits / (hits + false_alarms)))
