"""Installed outside the checkout, with only its declared dependencies, it runs real agents."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pact_hooks.releases import NEWEST_TESTED

from tests.e2e.agents import hosts
from tests.e2e.agents.launched import LAUNCHED
from tests.e2e.agents.sealed import PROVIDER_KEY, Sealed
from tests.support.bytecode import lend_bytecode
from tests.support.programs import require
from tests.support.proxy import SCRIPTS

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def uv(*args, cwd):
    return run(require(SCRIPTS / "uv"), *args, cwd=cwd)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files that a commit made now would hold."""
    git, folder = require("git"), tmp_path_factory.mktemp("clone")
    listed = run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(git, "init", cwd=folder)
    run(git, "add", ".", cwd=folder)
    run(git, *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_TOOL_DIR", str(folder))
        patch.setenv("UV_TOOL_BIN_DIR", str(folder / "bin"))
        yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request, clone, tools, tmp_path_factory):
    """Installs from it."""
    requirement, folder = f"git+{clone.as_uri()}", tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        uv("build", "--wheel", "--out-dir", folder, cwd=clone)
        (requirement,) = folder.glob("*.whl")
    uv("tool", "install", "--python", sys.executable, requirement, cwd=folder)
    return request.param


def test_an_install_has_all_of_the_product_and_no_more(source, clone, tools):
    (packages,) = tools.glob("pact-proxy/lib/*/site-packages")
    (origin,) = packages.glob("pact_proxy-*/direct_url.json")
    assert ("vcs_info" in origin.read_text()) == (source == "git")
    assert any(packages.glob(f"litellm-{NEWEST_TESTED}.*"))
    assert not any((packages / name).exists() for name in ("hooks", "tests", "torch", "polars"))
    for path in (clone / "pact_proxy").rglob("*"):
        assert (packages / path.relative_to(clone)).exists()


def test_installed_as_a_tool_it_runs_agents_on_their_logins(source, tools, tmp_path):
    lend_bytecode(tools / "pact-proxy")
    with Sealed(tmp_path) as sealed:
        hosts.log_claude_in(sealed.home)
        hosts.log_codex_in(sealed.home)
        how = {"builds": 0, "scripts": tools / "bin", "env": {"OPENAI_API_KEY": PROVIDER_KEY}}
        claude, codex = (sealed.finish(name, **how) for name in ("claude", "codex"))
        other_model = (*LAUNCHED["claude"].args, "--model", "gpt-5.5")
        translated = sealed.finish("claude", **how, args=other_model)  # LiteLLM's own work

    for outcome, token in ((claude, hosts.CLAUDE_TOKEN), (codex, hosts.CHATGPT_TOKEN)):
        assert {r.headers["authorization"] for r in outcome.requests} == {f"Bearer {token}"}
        assert f"pact-proxy: {len(outcome.requests)} requests;" in outcome.screen
        assert token.encode() not in sealed.kept_by_the_proxy()
    assert {request.path for request in codex.requests} == {"/backend-api/codex/responses"}
    assert "Starting the proxy" not in codex.screen
    assert translated.turns[-1].headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    assert hosts.CLAUDE_TOKEN not in str(translated.turns)
