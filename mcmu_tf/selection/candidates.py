"""Which methods and networks are worth trying on a problem."""

import dataclasses
import math

import numpy as np

from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.encoders.layout import Layout
from mcmu_tf.networks.base import Network
from mcmu_tf.networks.registry import find_network, named_network
from mcmu_tf.options import TrainingOptions
from mcmu_tf.selection.defaults import recipe_for
from mcmu_tf.selection.folds import has_spare_sets
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe

_FEWEST_TOTALS_FOR_A_HIDDEN_LAYER = 80
_MOST_VALUES_FOR_FIVE_FOLDS = 2 * 10**7  # feature values in all; up to here, they take seconds


def candidates(
    problem: Problem, options: TrainingOptions, shift: Shift, *, can_compare: bool = True
) -> list[Recipe]:
    """In order of preference: a later recipe must score clearly better to be chosen.

    An option that the user gave is always obeyed.
    """
    layout = problem.encoding.layout
    networks, supervision = _networks(layout, options), problem.supervision
    # With no score to choose by, `counts` takes the simplest network, and the others the richest.
    for_counts, networks = (networks, networks) if can_compare else (networks[:1], networks[-1:])
    # Unless it is moved at every visit, a row is soon memorised, so CCM has to be left behind.
    has_views = layout.can_shift and options.augment != "none" and networks[0].is_built_in
    by_rows = "guided_ccm" if has_views else "projected_rcm"
    is_cross_table = options.model == "auto" and has_spare_sets(problem.priors)
    is_cross_table = is_cross_table and problem.is_cross_table
    num_totals = np.count_nonzero(problem.priors.sizes) * (problem.priors.num_classes - 1)
    # Totals that cannot even fix a linear model of an embedding have no use for a hidden layer.
    fewest = layout.shape[0] if layout.has_embedding else _FEWEST_TOTALS_FOR_A_HIDDEN_LAYER
    if is_cross_table or num_totals < fewest:
        for_counts = for_counts[:1]
    if options.method == "counts" or supervision.margins:  # no other method can use margins
        pairs = [("counts", network) for network in for_counts]
    elif options.method != "auto":
        pairs = [(options.method, network) for network in networks]
    elif is_cross_table and not _bears_out_the_paper(problem, shift):
        pairs = [("counts", for_counts[0])]
    elif shift.matters:
        by_sets = "blend" if layout.can_shift or not networks[0].is_built_in else "counts"
        pairs = [(by_sets, network) for network in for_counts]
        if by_sets == "blend" or not shift.outweighs_the_classes:
            pairs.append((by_rows, networks[-1]))
    else:
        pairs = [("ccm" if network.is_linear else by_rows, network) for network in networks]
        if networks[0].is_linear and _gains_by_counts(problem):
            pairs.insert(0, ("counts", networks[0]))
    return [recipe_for(problem, options, method, network) for method, network in pairs]


def short_then_long(
    problem: Problem, options: TrainingOptions, recipes: list[Recipe]
) -> list[list[Recipe]]:
    """Two rounds: every recipe for at most its default epochs, then those that asked for more."""
    default_length = dataclasses.replace(options, epochs=None)
    short, long = [], []
    for recipe in recipes:
        usual = recipe_for(problem, default_length, recipe.method, recipe.network)
        if recipe.epochs > usual.epochs:
            long.append(recipe)
            recipe = dataclasses.replace(usual, suffix="-short")
        short.append(recipe)
    return [short, long] if long else [short]


def default_folds(problem: Problem, recipes: list[Recipe]) -> int:
    is_light = all(recipe.network.is_light for recipe in recipes)
    size = len(problem.x) * max(math.prod(problem.encoding.layout.shape), 256)
    return 5 if is_light and size <= _MOST_VALUES_FOR_FIVE_FOLDS else 1


def _gains_by_counts(problem: Problem) -> bool:
    priors, supervision = problem.priors, problem.supervision
    # CCM and RCM go by what a row's set says of its class, which is little if the sets are
    # nearly random or noisy. A tabulation has too few kinds of row for them to tell apart.
    rows_say_little = priors.are_near_chance or not supervision.is_plain or supervision.has_counts
    return (rows_say_little and has_spare_sets(priors)) or bool(supervision.labelled)


def _bears_out_the_paper(problem: Problem, shift: Shift) -> bool:
    """A cross table can always be made to fit its assumption, unless it has more kinds of row than
    classes. Counts of people by place are not drawn class by class, whatever a test finds.
    """
    could_refute = problem.num_kinds > problem.priors.num_classes
    return could_refute and not (shift.is_detected or problem.supervision.has_counts)


def _networks(layout: Layout, options: TrainingOptions) -> list[Network]:
    if named := named_network(options.model):
        return [named]
    if options.model == "paper":
        return [find_network("resnet" if layout.is_image and layout.shape[2] == 3 else "mlp")]
    return list(map(find_network, ["cnn"] if layout.can_shift else ["linear", "small_mlp"]))
