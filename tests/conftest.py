"""Keeps the tests away from the user's own cache and machine profile."""

import os
import tempfile

import pytest


def pytest_configure(config):
    # Not a fixture, because some modules compile while they are being collected.
    directory = tempfile.TemporaryDirectory(prefix="eqsat-tests-")
    environment = pytest.MonkeyPatch()
    environment.setenv("EQSAT_CACHE_DIR", os.path.join(directory.name, "cache"))
    environment.setenv("EQSAT_PROFILE", os.path.join(directory.name, "profile.json"))
    config.add_cleanup(directory.cleanup)
    config.add_cleanup(environment.undo)
