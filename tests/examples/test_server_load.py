"""The queue, hang-ups and signals, on a model that is slow enough to be caught at work."""

import http.client
import json
import signal

import pytest
from programs import run
from reference import write_small_model
from server_process import Server

CONTEXT = 50000
# It would take minutes: attention's cost grows with the square of the length.
LONG = {"prompt": "a", "max_tokens": CONTEXT - 1, "end_ids": [], "n": 2}
SOON = 10


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    return write_small_model(tmp_path_factory.mktemp("long"), context=CONTEXT)


@pytest.fixture
def server(long_model):
    with Server(long_model, "--slots", 2, "--max-queue", 1, "--device", "cpu") as started:
        yield started


def fill(server, **fields):
    """Connections to a request that holds all slots, and to one that fills the queue."""
    running = server.send(LONG | fields)
    server.wait_for_load(running=2, waiting=0)
    waiting = server.send({"prompt": "a", "seed": 1} | fields)
    server.wait_for_load(running=2, waiting=1)
    return running, waiting


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_frees_the_queue_and_the_slots(server, stream):
    running, waiting = fill(server, stream=stream)
    waiting.close()
    server.wait_for_load(running=2, waiting=0, seconds=SOON)
    running.close()
    server.wait_for_load(running=0, waiting=0, seconds=SOON)


def test_a_stream_starts_before_its_end(server):
    with server.complete("a", LONG, stream=True, timeout=SOON) as stream:
        assert next(stream).choices[0].finish_reason is None
        server.wait_for_load(running=2, waiting=0, seconds=0)


def test_a_request_waits_for_slots_unless_the_queue_is_full(server):
    running, waiting = fill(server)
    status, answer = server.ask({"prompt": "a"})
    assert (status, answer["error"]["type"]) == (429, "rate_limit_error")
    running.close()
    assert json.load(waiting.getresponse())["choices"][0]["text"] == server.texts("a", seed=1)[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_and_no_answer_looks_whole(server, number):
    responses = [connection.getresponse() for connection in fill(server)]
    assert server.stop(number) == 0
    for response in responses:
        with pytest.raises(http.client.IncompleteRead):
            response.read()


def test_a_port_that_is_taken_is_reported(server):
    result = run("--model", server.model, "--slots", 1, "--port", server.port, program="server")
    assert result.returncode == 1
    assert f"cannot listen on 127.0.0.1:{server.port}" in result.stderr
