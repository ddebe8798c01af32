"""Custom policies, their files, and the settings that name them."""

import pytest

from pact_proxy.core.policy import PRESETS, PolicyError, extend, named
from pact_proxy.settings import ConfigError, load_policies, load_policy, read_settings


@pytest.fixture
def write(tmp_path):
    def written(content, name="policies.yaml"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return written


def test_a_custom_policy_changes_only_the_fields_that_it_names():
    custom = extend("careful", {"extends": "max", "keep_code_turns": 9})
    assert custom == PRESETS["max"].model_copy(update={"name": "careful", "keep_code_turns": 9})


def test_a_custom_policy_extends_balanced_by_default():
    assert extend("mine", {}) == PRESETS["balanced"].model_copy(update={"name": "mine"})


@pytest.mark.parametrize(
    ("name", "fields", "culprit"),
    [
        ("mine", {"extends": "gentle"}, "extends"),
        ("mine", {"extends": ["max"]}, "extends"),
        ("mine", {"folds": "never"}, "folds"),
        ("mine", {"fold": "sometimes"}, "fold"),
        ("mine", {"holdout": 10}, "holdout"),
        ("mine", {"holdout": float("nan")}, "holdout"),
        ("mine", {"keep_code_turns": 0}, "keep_code_turns"),
        ("mine", {"protect_paths": [""]}, "protect_paths.0"),
        ("max", {}, "name"),
        ("two words", {}, "name"),
    ],
)
def test_a_wrong_policy_is_refused_with_the_fields_name(name, fields, culprit):
    with pytest.raises(PolicyError, match=f"^policy '{name}': {culprit}: "):
        extend(name, fields)


def test_an_unknown_name_is_refused_with_the_choices():
    with pytest.raises(PolicyError, match="'balance'; choose from off, observe, pact, append-only"):
        named("balance")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_holds_several_policies(write, encoding):
    text = "# équipe\r\ntrial:\r\n  holdout: 0.1\r\npaused:\r\n  extends: off\r\n"
    policies = load_policies(write(text.encode(encoding)))
    assert (policies["trial"].holdout, policies["paused"].mode) == (0.1, "off")


@pytest.mark.parametrize(("file", "name"), [("careful.yml", "careful"), ("max.yaml", "custom")])
def test_a_file_of_one_policy_gives_it_its_name(write, file, name):
    policy = load_policy(str(write("extends: max\nstrict: true\n", file)))
    assert (policy.name, policy.fold, policy.strict) == (name, "early", True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("trial:\n\tholdout: 0.1\n", "line 2: "),
        ("- trial\n", "expected policy names"),
        ("# équipe\n".encode("latin-1"), "not UTF-8"),
        ("[" * 5000, "nested too deeply"),
        ("trial:\n  strict: true\ntrial:\n  holdout: 0.1\n", "line 3: 'trial' is given twice"),
        ("trial:\n  holdout: 2024-13-45\n", "month must be"),
    ],
    ids=["tab", "list", "latin-1", "deep", "twice", "date"],
)
def test_a_broken_file_is_named_with_the_cause(write, content, cause):
    with pytest.raises(ConfigError, match=f"policies.yaml: {cause}"):
        load_policies(write(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: No such file"):
        load_policies(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    ("variable", "value"),
    [("PACT_RETENTION_DAYS", "0"), ("PACT_REDIS_URL", "localhost"), ("PACT_STORE_TEXT", "maybe")],
)
def test_a_wrong_variable_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=f"^{variable}: "):
        read_settings()
