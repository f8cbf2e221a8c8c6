"""Lays out the package. Its metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    # The presets live at the top of the checkout, and are installed inside the package.
    packages=[*find_packages(include=["mcmu_tf*"]), "mcmu_tf.flags"],
    package_dir={"mcmu_tf.flags": "flags"},
    package_data={
        "mcmu_tf.flags": ["*.cfg"],
        "mcmu_tf": ["py.typed", "report/*.html", "experiments/*.csv"],
    },
)
