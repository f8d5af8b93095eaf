from benchmarks.real_runs import run_errors


def test_once_the_step_time_is_right_latency_is_within_a_tenth_of_real_servers(shared):
    runs = run_errors(shared)
    assert len(runs) == 8
    for name, (_, calibrated) in runs.items():
        assert abs(calibrated.latency_p50) < 0.1, name
        assert abs(calibrated.latency_p99) < 0.1, name
