"""The check's findings, in plain words."""

import dataclasses
import textwrap
from typing import Literal, Self

from mcmu_tf.diagnostics.conditioning import Conditioning
from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.errors import quoted
from mcmu_tf.priors import Priors
from mcmu_tf.problem import Problem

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

    @classmethod
    def of(cls, problem: Problem) -> Self:
        conditioning, shift = Conditioning.measure(problem.priors), Shift.measure(problem)
        findings = [
            _describe_priors(problem.priors, conditioning),
            _describe_pairs(conditioning),
            _describe_shift(problem.priors, shift),
        ]
        return cls(*_judge(conditioning, shift), findings, conditioning, shift)

    def __str__(self) -> str:
        lines = [
            textwrap.fill(finding, 100, initial_indent="  - ", subsequent_indent="    ")
            for finding in self.findings
        ]
        return "\n".join([f"Check: {self.headline}", *lines])


def _judge(
    conditioning: Conditioning, shift: Shift
) -> tuple[Literal["good", "caution", "poor"], str]:
    first, second, rows = conditioning.hardest_pairs[0]
    if rows < _TOO_FEW_ROWS:
        return "poor", f"Hardly learnable: the sets say too little of {first!r} against {second!r}."
    if not shift.has_signal:
        return "poor", "Probably not learnable: no feature's average clearly follows the priors."
    if shift.matters:
        return "caution", "Learnable with care: the sets differ by more than their class mix."
    if rows < _FEW_ROWS:
        return "caution", f"Learnable, but {first!r} and {second!r} may be confused."
    if conditioning.weakest_rows < _FEW_ROWS:
        return "caution", "Learnable if the classes form distinct groups: the priors are too alike."
    if not shift.is_testable:
        return "good", "Learnable, if a class looks the same in every set, which is untested."
    return "good", "Learnable: the sets differ mainly by their class mix."


def _describe_priors(priors: Priors, conditioning: Conditioning) -> str:
    text = (
        f"{priors.sizes.sum():,} rows in {(priors.sizes > 0).sum():,} sets, with "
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


def _describe_shift(priors: Priors, shift: Shift) -> str:
    if not shift.is_testable:
        is_square = (priors.sizes > 0).sum() == priors.num_classes
        cause = "as many sets as classes (m = k)" if is_square else "so little variation in a set"
        return (
            f"Whether the sets differ by more than their class mix cannot be tested: with {cause}, "
            "there is nothing left to test with."
        )
    measure = f"overdispersion {shift.overdispersion:,.1f}, where 1 is chance"
    if not shift.is_detected:
        return f"No sign that the sets differ by more than their class mix ({measure})."
    names = quoted((name for name, _ in shift.features), most=5)
    where = f", most of all in {names}" if names else ""
    effect = (
        "CCM and RCM assume otherwise, and may learn the set instead of the class."
        if shift.matters
        else "That is small enough to do little harm."
    )
    return (
        f"The sets differ by more than their class mix ({measure}){where}. This shift is "
        f"{shift.ratio:,.2f} times as large as what the class mix explains. {effect}"
    )
