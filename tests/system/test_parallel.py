import threading

import pytest

from nnlpzip.system.parallel import Job, Workers, run_in_order

HEAVY = 1 << 22


def test_results_come_in_order_though_jobs_end_in_any():
    second_ended = threading.Event()
    jobs = [Job(lambda: second_ended.wait(60), HEAVY), "no job", Job(second_ended.set, HEAVY), Job(lambda: 3, 1)]
    assert list(run_in_order(jobs, Workers(2))) == [True, "no job", None, 3]


def test_an_error_is_raised_in_its_place():
    results = run_in_order([Job(lambda: 1, HEAVY), Job(lambda: 1 / 0, HEAVY), Job(lambda: 3, HEAVY)], Workers(2))
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize(("workers", "most"), [(Workers(2), 3), (Workers(64, 2 * HEAVY), 2), (Workers(64, 9), 1)])
def test_work_does_not_run_ahead_of_its_reader(workers, most):
    started = []
    jobs = (Job(lambda: started.append(None), HEAVY) for _ in range(200))
    assert max(len(started) - n_read for n_read, _ in enumerate(run_in_order(jobs, workers), 1)) <= most
    assert len(started) == 200
