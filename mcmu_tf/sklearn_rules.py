"""What lets scikit-learn's tools call a classifier whose `y` is each row's set."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from mcmu_tf.errors import InputError

_Method = TypeVar("_Method", bound=Callable[..., Any])
_OUR_NAMES = {"X": "x", "y": "set_ids"}


def takes_their_names(method: _Method) -> _Method:
    """Lets `X=` stand for `x=`, and `y=` for `set_ids=`."""

    @functools.wraps(method)
    def renamed(*arguments: Any, **keywords: Any) -> Any:
        ours = {_OUR_NAMES[name]: keywords.pop(name) for name in _OUR_NAMES if name in keywords}
        return method(*arguments, **ours, **keywords)

    return cast(_Method, renamed)


def refuse_sets_as_classes() -> None:
    """`cross_val_predict` renumbers `y`, and gives probabilities a column for each of its values.

    It tells the estimator nothing of that, so only its own frame on the stack can show it.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        is_theirs = frame.f_code.co_name == "_fit_and_predict"
        if (
            is_theirs
            and frame.f_locals.get("y") is not None
            and frame.f_locals.get("method") != "predict"
        ):
            raise InputError(
                "`cross_val_predict` would take the sets in `y` for classes. Leave `y` out, and "
                "pass `params={'set_ids': sets, 'priors': priors}`."
            )
