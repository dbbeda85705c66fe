"""The order of operations: the same on every run, and with a seed any that CUDA allows."""

import collections
import itertools
import os
import random
import signal
import subprocess
import threading
import time

import pytest
from programs import PTXLAB, environment, execute, succeed

from ptxlab._device.contexts import CudaContext
from ptxlab._device.devices import CudaDevice
from ptxlab._device.host import AwaitValue
from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE, MemoryBlock, MemoryKind
from ptxlab._device.operations import Action, Range
from ptxlab._device.streams import NON_BLOCKING, Event, Stream
from ptxlab._device.timeline import TIMELINE
from ptxlab._device.transfers import Copy, Extent, Fill, Side
from ptxlab._engine import gpus
from ptxlab._engine.launch import Options
from ptxlab._tools.settings import Settings

# By the programming guide's rules for streams, events and graphs, and the runtime's "API synchronization behavior".
# The first of each is what running everything as it is submitted gives.
LEGAL = {
    "two_streams": [123, 132, 312],
    "an_event": [123, 132],
    "a_graph": [81239, 81329, 83129],
    "blocking": [123],
    "non_blocking": [int("".join(each)) for each in itertools.permutations("123")],
    "from_pinned": [1],
    "from_device": [1, 0],
    "from_pageable": [1, 0],
    "fill": [1, 0],
    "between_gpus": [1],
    "no_wait": [1, 0],
    "wrong_wait": [1, 0],
    "to_pageable": [1],
}


@pytest.fixture(scope="module")
def program(build):
    return build("order.cu")


def seeded(seed):
    return ("--gpu", "t4,t4") if seed is None else ("--gpu", "t4,t4", "--seed", str(seed))


def results(*outputs):
    found = collections.defaultdict(set)
    for name, value in map(str.split, "".join(outputs).splitlines()):
        found[name].add(int(value))
    return found


def output_when_stopped_at_random(command, seed):
    chance = random.Random(seed)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment(), start_new_session=True) as run:
        while run.poll() is None:
            # Some pauses are longer than the host may stay away.
            for number, longest in ((signal.SIGSTOP, chance.choice([0.01, 0.2])), (signal.SIGCONT, 0.2)):
                os.killpg(run.pid, number)
                time.sleep(chance.uniform(0, longest))
        assert run.returncode == 0
        return run.stdout.read()


def test_a_racy_program_prints_the_same_in_any_tier_on_any_cores_and_when_it_is_stopped(program):
    command = [program, "looks_at_running_kernels"]
    printed = {
        succeed(*command, options=("--gpu", "t4", "--threads", threads), PTXLAB_TIER=tier).output
        for tier in "12"
        for threads in "12"
    }
    printed.add(output_when_stopped_at_random([*PTXLAB, "exec", "--gpu", "t4", "--", *command], 0))
    assert len(printed) == 1
    short, long, also_long, tries = map(int, printed.pop().split())
    assert short == 1_000_000 < long <= also_long < 40_000_000 and tries > 0


def test_without_a_seed_operations_run_as_they_are_submitted(program):
    assert results(succeed(program, "unordered", options=seeded(None)).output) == {
        name: {legal[0]} for name, legal in LEGAL.items()
    }


def test_seeds_give_every_legal_order_and_no_other(program):
    outputs = [succeed(program, "unordered", options=seeded(seed)).output for seed in (1, 2)]
    assert outputs[0] != outputs[1]
    # Nothing runs before it must, so a host that has not waited never sees a result.
    assert results(*outputs) == {name: set(legal) for name, legal in LEGAL.items()} | {"no_wait": {0}}
    assert output_when_stopped_at_random([*PTXLAB, "exec", *seeded(1), "--", program, "unordered"], 0) == outputs[0]


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(
    "name",
    [
        "waits_without_a_call",
        "waits_while_it_submits",
        "waits_for_other_streams_and_threads",
        "frees_more_than_the_gpu_has",
    ],
)
def test_a_correct_program_ends(program, name, seed):
    assert not succeed(program, name, options=seeded(seed)).reports


@pytest.mark.parametrize("seed", [None, 1])
def test_a_fault_counts_even_if_nothing_waits_for_its_kernel(program, seed):
    outcome = execute(program, "faults_and_never_waits", options=seeded(seed))
    assert (outcome.status, outcome.summary["faults"]) == (1, 1)


def test_an_operation_has_its_stream_its_predecessors_and_its_ranges():
    device = CudaDevice(gpus.find("t4"), Options(1, None), Settings())
    context = CudaContext(device)
    with LOCK:
        flag, data = (SPACE.allocate(MemoryBlock(MemoryKind.DEVICE, 64, device, context)).start for _ in range(2))
        one, other, third = (Stream(context, NON_BLOCKING) for _ in range(3))
        held = one.submit(AwaitValue(Side(flag, True), 4, bool))
        one.record(event := Event(context, 0))
        other.wait(event)
        waiting = other.last
        copy = other.submit(Copy(Side(data + 32, True), Side(data, True), Extent(8)))
        assert (copy.stream, copy.after, waiting.after) == (other, [waiting], [event.operation])
        assert event.operation.after == [held] and held.action.ranges() == [Range(flag, 4, False)]
        assert copy.action.ranges() == [Range(data, 8, False), Range(data + 32, 8, True)]
        assert not copy.is_done
        third.submit(Fill(Side(flag, True), b"\1", Extent(4)))
        assert copy.is_done
        SPACE.release_all(context)


def test_a_context_does_not_wait_for_what_is_being_performed():
    """Its caller has not returned yet, so nothing is ordered after it. And nothing would end the wait."""
    context = CudaContext(CudaDevice(gpus.find("t4"), Options(1, None), Settings()))
    waiter = threading.Thread(target=lambda: (LOCK.acquire(), TIMELINE.wait_for_context(context), LOCK.release()))

    class Waiting(Action):
        def run(self, context):
            waiter.daemon = True
            waiter.start()
            waiter.join(60)

    TIMELINE.perform(Waiting(), context)
    assert not waiter.is_alive()
