"""What arrives together is worked on together, and fails or leaves alone."""

import asyncio

import pytest

from webhook.admission.batch import Batch


@pytest.fixture
def calls():
    return []


@pytest.fixture
def batch(calls):
    def invert(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    return Batch(invert)


async def test_one_turn_of_the_loop_is_one_batch_and_each_gets_its_own_result(batch, calls):
    assert await asyncio.gather(batch.add(1), batch.add(2), batch.add(4)) == [1, 0.5, 0.25]
    assert await batch.add(5) == 0.2
    assert calls == [[1, 2, 4], [5]]


async def test_an_item_that_sets_off_a_bug_fails_alone(batch):
    first, second, third = await asyncio.gather(batch.add(1), batch.add(0), batch.add(4), return_exceptions=True)
    assert (first, type(second), third) == (1, ZeroDivisionError, 0.25)


async def test_an_item_whose_caller_has_gone_is_left_out(batch, calls):
    batch.add(1).cancel()
    assert await batch.add(2) == 0.5
    assert calls == [[2]]
