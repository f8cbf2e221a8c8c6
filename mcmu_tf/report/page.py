"""Renders the report."""

import html

from mcmu_tf.report.facts import Facts


def render(facts: Facts) -> str:
    return f"<!doctype html><meta charset=utf-8><h1>{html.escape(facts.headline)}</h1>"
