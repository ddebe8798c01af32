"""Migrations take effect once, whatever interrupts them, and a newer store is refused."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest

from pact_proxy.core.turns import fingerprint
from pact_proxy.savings.holdout import compare
from pact_proxy.settings import ConfigError, Settings
from pact_proxy.store import ledger, migrations
from pact_proxy.store.base import Add, Put, StoreDown
from pact_proxy.store.conversations import Conversations, Scope, owner_by_name
from pact_proxy.store.migrations import FORMAT_VERSION, format_of, migrate
from pact_proxy.store.redis_backend import RedisBackend
from pact_proxy.store.runs import Runs
from pact_proxy.store.schema import Form, encode
from pact_proxy.store.search import in_holdouts
from pact_proxy.store.sqlite_backend import SqliteBackend
from pact_proxy.store.storage import open_storage
from tests.store import old_stores
from tests.store.write_release import secret_of
from tests.support.process import eventually

DAY, TEN_YEARS = 86400, 3650 * 86400
NOW = 4e9


def as_first_released(backend, id, *requests, task=None):
    """Each request is its policy and what it skipped."""
    about = ["us", "key", "model", requests[-1][0], "holdout", len(requests) - 1, 0, 0, NOW]
    totals = {"total:requests": b"%d" % len(requests), "total:cost": b"1"}
    head, opening = "step:0" if task else "", [None, [["user", task]]]
    text = {head: encode(["tools:0", "turn:0", Form(), ""]), "turn:0": encode(opening)}
    sent = {
        str(at): encode([NOW - len(requests) + at + 1, "model", policy, 9, 9, skipped, head])
        for at, (policy, *skipped) in enumerate(requests)
    }
    backend.apply(
        [
            Put(f"conversation:{id}", {"about": encode(about), **totals}, DAY),
            Put(f"requests:{id}", sent, DAY),
            Put(f"text:{id}", text if task else {}, DAY),
            Put("index:us", {id: encode([NOW, 1])}, DAY),
            Put("tenants", {"us": b"1"}, DAY),
            Put("format", {"version": b"1"}),
        ]
    )


def test_the_first_releases_conversations_are_sorted_by_their_requests(backend, store):
    held = ("trial", "holdout")
    as_first_released(backend, "run", held, held, held, task="Fix it.")
    as_first_released(backend, "rerun", held, held, held, task="Fix it.")
    as_first_released(backend, "other", held, held, held, task="Test it.")
    for id in ("no text", "nor here"):
        as_first_released(backend, id, held, held, held)
    as_first_released(backend, "switched", held, ("off",), held)
    as_first_released(backend, "title", (*held, "plain-chat"))

    migrate(backend, DAY)

    (result,) = compare(in_holdouts(Conversations(store, DAY, 1e6), "us"))
    assert (result.holdout_conversations, result.holdout_tasks) == (5, 3)
    assert (result.switched_left_out, result.side_calls_left_out) == (1, 1)
    assert [result.measures[name].holdout for name in ("turns", "elapsed_seconds")] == [3, 2]
    assert list(in_holdouts(Conversations(store, DAY, 1e6), "them")) == []


def test_half_of_a_surrogate_pair_is_replaced_in_text_and_in_the_ledger(backend, store):
    odd, whole = (f"Cut {half} here, but not \\ud83d or 🙂." for half in ("\ud83d", "\ufffd"))
    as_first_released(backend, "id", ("balanced",), task=odd)
    backend.apply([ledger.addition("us", "key", odd, {"cost": 1})])

    migrate(backend, DAY)

    [opening] = Conversations(store, DAY, 1e6).transcripts.read("id", "step:0").turns
    assert opening.entries[0].text == whole
    assert ledger.sums(store, "us", 2).by_model == {whole: {"cost": 1}}


def test_a_run_keeps_its_id_only_if_no_teammate_has_a_rerun_of_it(backend, store):
    def stored(id, key):
        about = encode(["team-red", key, "model", "balanced", "", 1, 0, 0, NOW])
        return Put(f"conversation:{id}", {"about": about}), Put("index:team-red", {id: b"[1,1]"})

    rerun, reruns = fingerprint("mixed", "b"), Put(f"branches:{fingerprint('mixed')}", {"b": b"1"})
    backend.apply([*stored("own", "ann"), *stored("mixed", "ann"), *stored(rerun, "bob"), reruns])
    backend.apply([Put("tenants", {"team-red": b"1"}), Put("format", {"version": b"2"})])

    migrate(backend, DAY)

    ann, bob = (frozenset([owner_by_name("team-red", name)]) for name in ("ann", "bob"))
    conversations, runs = Conversations(store, DAY, 1e6), Runs(store)
    assert conversations.ids(Scope("team-red", ann), 0, NOW) == ["own", "mixed"]
    assert conversations.ids(Scope("team-red", bob), 0, NOW) == [rerun]
    asked = [("own", ann), ("own", bob), ("mixed", ann)]
    assert [runs.own_root(root, "key", who) == root for root, who in asked] == [True, False, False]


@pytest.fixture
def written(monkeypatch):
    """A migration whose parts count how often they take effect."""

    def counting(backend, ttl):
        return {str(n): lambda n=n: [Add("runs", {str(n): 1})] for n in range(100)}

    monkeypatch.setitem(migrations.MIGRATIONS, 2, counting)
    monkeypatch.setattr(migrations, "PAUSE", 0)
    return lambda backend: [float(count) for count in backend.read("runs").values()]


def test_replicas_that_start_together_migrate_each_part_once(connect, written):
    connect().apply([Put("format", {"version": b"1"})])
    backends, together = [connect() for _ in range(4)], Barrier(4)

    def start(backend):
        together.wait()
        migrate(backend, DAY)
        return written(backend)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(start, backends)) == [[1] * 100] * 4


@pytest.mark.parametrize("after_writing", [False, True])
def test_a_migration_that_is_killed_at_any_batch_goes_on_from_there(
    connect, written, after_writing
):
    connect().apply([Put("format", {"version": b"1"})])
    lives = 0
    while format_of(connect().read("format")) < FORMAT_VERSION:
        backend, lives = connect(), lives + 1
        swaps = [backend.swap]

        def dying(*args, swaps=swaps):
            if swaps and (went := swaps.pop()(*args)) and not after_writing:
                return went
            raise StoreDown

        backend.swap = dying
        with suppress(StoreDown):
            migrate(backend, DAY)
    assert lives >= 100 / migrations.BATCH
    assert written(connect()) == [1] * 100


def test_redis_that_is_down_at_the_start_is_migrated_when_it_comes_back(redis_server):
    old_stores.into_redis(old_stores.read("ecb8910", "redis"), redis_server.client)
    redis_server.stop()
    storage = open_storage(Settings(redis_url=redis_server.url, retention_days=3650))
    assert not storage.store.up.is_set()

    redis_server.start().wait()

    eventually(lambda: "uncleared" in storage.control.now.policies)
    assert storage.control.key_for(secret_of("solo")).budget == 5
    storage.close()


def test_a_full_redis_is_migrated_and_keeps_no_expiry_on_what_must_last(redis_server):
    client = redis_server.client
    old_stores.into_redis(old_stores.read("090509b", "redis"), client)
    client.config_set("maxmemory", 1)

    migrate(RedisBackend(redis_server.url), TEN_YEARS)

    assert client.hget("pact:format", "version") == b"%d" % FORMAT_VERSION
    lasting = {key.decode().split(":")[1] for key in client.keys("*") if client.ttl(key) < 0}
    assert lasting == {"format", "control", "tenants", "index", "owners", "ledger"}


def test_a_new_store_gets_todays_format(backend):
    migrate(backend, DAY)
    assert backend.read("format")["version"] == b"%d" % FORMAT_VERSION


def test_a_newer_store_is_refused_by_name_and_left_alone(tmp_path):
    later = {"version": b"%d" % (FORMAT_VERSION + 1), "release": b"9.1.0"}
    said = f"pact-proxy 9.1.0 wrote this store in format {FORMAT_VERSION + 1}"
    running = open_storage(Settings(home=tmp_path))
    SqliteBackend(tmp_path / "store.sqlite").apply([Put("format", later)])

    with pytest.raises(ConfigError, match=f"PACT_HOME: {said}"):
        open_storage(Settings(home=tmp_path))
    eventually(lambda: not running.store.up.is_set())
    with pytest.raises(StoreDown, match=said):
        running.store.apply([Put("t", {"a": b"1"})])
    running.close()
