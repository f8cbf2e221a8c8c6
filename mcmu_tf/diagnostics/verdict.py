"""The check's findings, in plain words."""

import dataclasses
import textwrap
from typing import Literal, Self

import numpy as np

from mcmu_tf.diagnostics.ceiling import Ceiling
from mcmu_tf.diagnostics.conditioning import Conditioning
from mcmu_tf.diagnostics.sample import CheckSample
from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.errors import quoted
from mcmu_tf.supervision.priors import Priors

_TOO_FEW_ROWS = 5
_FEW_ROWS = 30


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """Whether a problem can be learned. `str()` gives it as text."""

    level: Literal["good", "caution", "poor"]
    headline: str
    findings: list[str]
    conditioning: Conditioning
    shift: Shift
    has_further_signal: bool = False  # from margins or labelled rows

    @classmethod
    def of(cls, sample: CheckSample, rng: np.random.Generator, *, is_drawn: bool) -> Self:
        """`is_drawn` says that a class is known to look the same in every set."""
        priors, shift = sample.priors, Shift.measure(sample, rng, is_drawn=is_drawn)
        conditioning = Conditioning.measure(sample.all_groups)
        findings = [_describe_priors(priors, conditioning), _describe_pairs(conditioning)]
        if shift.ceiling:
            findings.append(_describe_ceiling(shift.ceiling, shift.matters_by_ceiling))
        findings.append(_describe_shift(priors, shift))
        level, headline = _judge(conditioning, shift, is_drawn)
        return cls(level, headline, findings, conditioning, shift, sample.has_further_signal)

    def __str__(self) -> str:
        lines = [
            textwrap.fill(finding, 100, initial_indent="  - ", subsequent_indent="    ")
            for finding in self.findings
        ]
        return "\n".join([f"Check: {self.headline}", *lines])


def _judge(
    conditioning: Conditioning, shift: Shift, is_drawn: bool
) -> tuple[Literal["good", "caution", "poor"], str]:
    first, second, rows = conditioning.hardest_pairs[0]
    if rows < _TOO_FEW_ROWS:
        return "poor", f"Hardly learnable: the sets say too little of {first!r} against {second!r}."
    if not shift.has_signal:
        return "poor", "Probably not learnable: no feature clearly follows the priors."
    if shift.matters:
        return "caution", "Learnable with care: the sets differ by more than their class mix."
    if rows < _FEW_ROWS:
        return "caution", f"Learnable, but {first!r} and {second!r} may be confused."
    if conditioning.weakest_rows < _FEW_ROWS:
        return "caution", "Learnable if the classes form distinct groups: the priors are too alike."
    if not (shift.is_testable or is_drawn):
        return "caution", (
            "Learnable if a class looks the same in every set, which these sets cannot confirm."
        )
    return "good", "Learnable: the sets differ mainly by their class mix."


def _describe_priors(priors: Priors, conditioning: Conditioning) -> str:
    text = (
        f"{priors.sizes.sum():,.0f} rows in {(priors.sizes > 0).sum():,} sets, with "
        f"the {priors.num_classes} classes {quoted(priors.class_names, 12)}. "
        "The priors have condition number "
        f"{conditioning.number:,.1f} (1 is best)."
    )
    if conditioning.weakest_rows >= _FEW_ROWS:
        return f"{text} That is well conditioned for sets of this size."
    return (
        f"{text} That is ill conditioned for sets of this size: the priors barely separate a mix "
        f"of {quoted(conditioning.weakest_classes)}. More rows or more varied sets would help."
    )


def _describe_pairs(conditioning: Conditioning) -> str:
    (first, second, rows), *others = conditioning.hardest_pairs
    text = (
        f"Hardest to tell apart: {first!r} and {second!r}, for which the sets are worth about "
        f"{rows:,.0f} labelled rows of each"
    )
    return text + "".join(f"; then {a!r} and {b!r} ({n:,.0f})" for a, b, n in others) + "."


def _describe_ceiling(ceiling: Ceiling, matters: bool) -> str:
    text = (
        f"The features tell a row's set with a gain of {max(ceiling.gain, 0):.2f} nats. Its class "
        f"could give at most {ceiling.limit:.2f}"
    )
    if not matters:
        return f"{text}, and could account for most or all of that gain."
    return (
        f"{text}, and accounts for at most {max(ceiling.class_gain, 0):.2f} of that gain. So the "
        "sets differ by more than their class mix, and a model may learn the set instead."
    )


def _describe_shift(priors: Priors, shift: Shift) -> str:
    if not shift.is_testable:
        is_square = (priors.sizes > 0).sum() == priors.num_classes
        cause = "as many sets as classes (m = k)" if is_square else "so little variation in a set"
        return (
            f"With {cause}, any difference between the sets' averages could be put down to their "
            "class mix, so the averages cannot be tested."
        )
    measure = f"overdispersion {shift.overdispersion:,.1f}, where 1 is chance"
    if not shift.is_detected:
        return f"No sign that the sets' averages differ by more than their class mix ({measure})."
    names = quoted((name for name, _ in shift.features), most=5)
    where = f", most of all in {names}" if names else ""
    effect = (
        "CCM and RCM assume otherwise, and may learn the set instead of the class."
        if shift.matters_in_means
        else "That is small enough to do little harm."
    )
    return (
        f"The sets differ by more than their class mix ({measure}){where}. This shift is "
        f"{shift.ratio:,.2f} times as large as what the class mix explains. {effect}"
    )
