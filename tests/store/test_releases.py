"""A store that any earlier release wrote opens whole, in SQLite and in Redis."""

from contextlib import ExitStack

import pytest

from pact_proxy.core.rereads import reference
from tests.store import old_stores
from tests.store.write_release import FOLDED, FOR_LONG, secret_of
from tests.support.models import small_config
from tests.support.proxy import pact_serve
from tests.support.redis_server import RedisServer

GONE = ("cleared_results", "cleared_tokens", "manages_context")  # with provider clearing


@pytest.fixture(scope="module", params=old_stores.ALL, ids="-".join)
def old(request):
    return old_stores.read(*request.param)


@pytest.fixture(scope="module")
def upgraded(old, provider_server, tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("upgraded"), dict(FOR_LONG)
    with ExitStack() as stack:
        if old["kind"] == "redis":
            redis = stack.enter_context(RedisServer(folder / "redis"))
            old_stores.into_redis(old, redis.client)
            env["PACT_REDIS_URL"] = redis.url
        else:
            old_stores.into_sqlite(old, folder / "home/store.sqlite")
        yield stack.enter_context(pact_serve(folder, small_config(provider_server.url), env=env))


def cut_to(answer, then):
    """`answer` without the fields that have been added since."""
    if isinstance(answer, dict) and isinstance(then, dict):
        return {name: cut_to(answer[name], then[name]) for name in then if name in answer}
    if isinstance(answer, list) and isinstance(then, list) and len(answer) == len(then):
        return list(map(cut_to, answer, then))
    return answer


def lasting(then):
    if isinstance(then, dict):
        return {n: lasting(v) for n, v in then.items() if n not in (*GONE, "budget_resets")}
    if isinstance(then, float):  # sums depend on their order
        return pytest.approx(then, rel=1e-12)
    return list(map(lasting, then)) if isinstance(then, list) else then


def test_keys_spending_history_and_outcomes_read_as_they_did(upgraded, old):
    for then in lasting(old["answers"]):
        answer = upgraded.client(then["key"]).get(then["path"]).json()
        assert cut_to(answer, then["json"]) == then["json"], then["path"]


def test_custom_policies_keep_their_fields(upgraded):
    policies = {each["name"]: each for each in upgraded.http.get("/pact/policies").json()}
    assert (policies["uncleared"]["keep_code_turns"], policies["trial"]["holdout"]) == (5, 0.0001)


def test_its_conversations_show_their_tasks_and_are_found_by_them(upgraded, old):
    for name, task in [("solo", "Build."), ("planner", "Plan."), ("reissued", "Leave.")]:
        found = upgraded.http.get("/pact/conversations", params={"q": task}).json()
        assert {each["id"]: each["task"] for each in found}[old["ids"][name]] == task


def test_a_request_without_text_says_why(upgraded, old):
    [sent] = upgraded.http.get(f"/pact/conversations/{old['ids']['observed']}").json()["requests"]
    assert upgraded.http.get(f"/pact/requests/{sent['call_id']}").json()["no_text"] == "policy"


@pytest.mark.parametrize("name", ["revoked", "reissued"])
def test_a_revoked_key_is_still_refused(upgraded, name):
    assert upgraded.client(secret_of(name)).get("/pact/me").status_code == 401


def test_the_ledger_reads_as_it_did(upgraded, old):
    then = lasting(old["savings"])
    assert cut_to(upgraded.http.get("/pact/savings").json(), then) == then


def test_agents_in_a_channel_keep_their_ids_and_what_they_heard(upgraded, old, provider):
    for then in old["resumed"]:
        member = upgraded.client(secret_of(then["headers"]["x-pact-agent"]))
        response = member.post("/v1/chat/completions", json=then["body"], headers=then["headers"])
        assert response.headers["x-pact-conversation"] == then["conversation"]
        assert provider.last.history[-1]["content"].partition("\n\n")[2] == then["heard"]


def test_a_teams_conversations_go_to_their_own_keys_and_to_no_namesake(upgraded, old):
    def ids_of(http):
        return {each["id"] for each in http.get("/pact/conversations").json()}

    planners, coders = (then["conversation"] for then in old["resumed"])
    clients = [upgraded.client(secret_of(name)) for name in ("planner", "coder", "reissued-anew")]
    assert list(map(ids_of, clients)) == [{planners, old["ids"]["planner"]}, {coders}, set()]
    recalled = (http.get(f"/pact/recall/{reference(FOLDED)}") for http in clients)
    assert [response.status_code for response in recalled] == [200, 404, 404]

    upgraded.http.put("/pact/teams/red", json={"share_transcripts": True}).raise_for_status()
    assert ids_of(clients[1]) == {planners, coders, old["ids"]["planner"], old["ids"]["reissued"]}
