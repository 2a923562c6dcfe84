import itertools
import time

import pytest

from polyplab.threads import THREADS, in_threads


def test_results_keep_their_order_when_later_items_finish_first():
    def work(number):
        time.sleep(0.002 * (-number % 5))
        return number**2

    assert list(in_threads(work, range(40))) == [number**2 for number in range(40)]


def test_an_error_ends_an_endless_job_a_few_items_later():
    started = []

    def work(number):
        started.append(number)
        return 1 / (number - 3)

    with pytest.raises(ZeroDivisionError):
        list(in_threads(work, itertools.count()))
    assert 4 <= len(started) <= 4 + 2 * THREADS
