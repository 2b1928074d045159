import os
import shutil
import subprocess
from functools import cache

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def require_dependency(is_available, name):
    """Skip the test if the dependency `name` is unavailable. In CI, fail instead."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("reference"):
        has_data = os.environ.get("IMPROBABLE_MIRROR") or os.environ.get("CI")
        require_dependency(has_data, "IMPROBABLE_MIRROR")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def cache_directory(request, tmp_path_factory, monkeypatch):
    """An empty cache for each test. Reference tests keep the user's, with its downloads."""
    if request.node.get_closest_marker("reference"):
        return None
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("IMPROBABLE_CACHE", str(directory))
    return directory


@pytest.fixture(autouse=True)
def short_retry_delays(monkeypatch):
    monkeypatch.setattr("helpers.retry.RETRY_DELAYS", [0.01] * 4)


@pytest.fixture(scope="session")
def get_model_directory(tmp_path_factory):
    """A function from a kind of tiny model to the directory in which it is saved."""
    import tiny

    return cache(lambda kind: tiny.save_model(tmp_path_factory.mktemp(kind, numbered=False), kind))


@pytest.fixture(scope="session")
def get_tiny_lm(get_model_directory):
    """A function from a kind of tiny model, and `load_model` options, to the loaded model."""
    import torch

    from helpers import load_model

    @cache
    @torch.inference_mode(False)  # the model is shared, and some tests need gradients
    def load_tiny_model(kind, **options):
        return load_model(get_model_directory(kind), **{"device": "cpu"} | options)

    return load_tiny_model


@pytest.fixture(scope="session")
def get_reference_scorer(get_model_directory):
    """A function from a kind of tiny model to its reference scorer."""
    from reference_scorer import ReferenceScorer

    return cache(lambda kind: ReferenceScorer(get_model_directory(kind), kind))


@pytest.fixture(scope="session")
def rscript():
    """The path of an Rscript executable that can load lme4."""
    path = shutil.which("Rscript")
    require_dependency(path, "R")
    process = subprocess.run([path, "-e", "packageVersion('lme4')"], capture_output=True)
    require_dependency(process.returncode == 0, "the R package lme4")
    return path


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    require_dependency(path, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """An offline page. A script error or a failed request fails the test."""
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("requestfailed", lambda request: errors.append(request.url))
    yield page
    page.close()
    assert not errors
