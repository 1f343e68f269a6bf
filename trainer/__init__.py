"""The Learner, which trains a model, with its metrics and options."""

from singe.trainer._averaging import WeightAveraging
from singe.trainer._early_stopping import EarlyStopping
from singe.trainer._learner import Learner
from singe.trainer._metrics.accuracy import Accuracy, TopKAccuracy
from singe.trainer._metrics.base import Loss, Metric, Perplexity
from singe.trainer._output import Output

__all__ = [
    "Accuracy",
    "EarlyStopping",
    "Learner",
    "Loss",
    "Metric",
    "Output",
    "Perplexity",
    "TopKAccuracy",
    "WeightAveraging",
]
