"""Redis dies, freezes, fills up or holds garbage, in the middle of conversations."""

import pytest

from tests.e2e.faults.rig import Run, rising, wait_for_store


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_runs_and_known_keys_outlast_redis(fault, run, redis, replicas):
    persisted = run.outputs[:-1]

    with rising(replicas, "pact_store_faults_total", kind="down"):
        getattr(redis, fault)()
        run.step_on_each()
    run.step_on_each()
    for replica in replicas:
        stranger = replica.client("sk-pact-unknown")
        assert stranger.post(run.conversation.path, json=run.conversation.body()).status_code == 401
        assert replica.http.get(f"/pact/conversations/{run.id}").status_code == 503

    redis.thaw()
    redis.start().wait()
    for replica in replicas:
        wait_for_store(replica)
        assert run.stored_outputs(replica)[: len(persisted)] == persisted
    run.step_on_each()
    run.wait_until_stored()  # with the turns that came while it was down


def test_a_restart_of_redis_loses_nothing(run, redis, replicas):
    with rising(replicas, "pact_store_faults_total", kind="down"):
        redis.stop()
        run.step_on_each()
    redis.start().wait()

    for replica in replicas:
        wait_for_store(replica)
        # Each replica may add the turn that it queued before the fault showed.
        assert run.stored_outputs(replica) in [run.outputs[:turns] for turns in (3, 4, 5)]
    run.step_on_each()
    run.wait_until_stored()


def test_a_full_redis_fails_no_request_and_can_still_be_read(run, redis, replicas):
    with redis.full():
        with rising(replicas, "pact_store_faults_total", kind="refused"):
            run.step_on_each()
        assert [run.stored_outputs(replica) for replica in replicas] == [run.outputs[:3]] * 2

    run.step_on_each()
    run.wait_until_stored()  # with the turns that came while it was full


def test_corrupt_values_change_no_request(run, redis, replicas, provider):
    bystander = Run(replicas, provider)
    bystander.step_on_each()
    bystander.wait_until_stored()

    with rising(replicas, "pact_store_faults_total", kind="corrupt"):
        tables = redis.client.keys(f"*{run.id}")
        assert tables
        for table in tables:
            garbage = dict.fromkeys(redis.client.hkeys(table), b'\xff{"cut')
            redis.client.hset(table, mapping=garbage)
        run.step_on_each()
        for replica in replicas:
            assert replica.http.get(f"/pact/conversations/{run.id}").status_code in (200, 404)

    run.step_on_each()
    bystander.wait_until_stored()
    for replica in replicas:
        assert replica.http.get("/pact/conversations").is_success
