"""The first few of the schedules that `./dev chaos` runs."""

import pytest
from chaos import Schedule


@pytest.mark.parametrize("seed", range(12))
def test_a_job_survives_its_schedule_of_faults(tmp_path, seed):
    schedule = Schedule(seed, tmp_path)
    print(schedule)
    schedule.run()  # It asserts each fault's effect, and then the job's results.
