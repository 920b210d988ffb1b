"""A pytest plugin for a run that may be killed, as the GPU report's is.

One test of each kernel runs first, and each failure is logged as soon as it happens.
"""

import pytest

from tests.emulator.counters import counters

# The first case whose name matches each of these, in which ... stands for any text.
FIRST = (
    "test_label_steps[('binary'",
    "test_label_steps[('potts'",
    "test_mean_field_steps[('binary'",
    "test_mean_field_steps[('table'",
    "test_message_steps[",
    "test_wrong_guesses_are_mended[",
    "test_a_last_axis_is_reduced_as_numpy_does[",
    "test_unrolled_steps_match_the_reference[...mean_field-table",
    "test_unrolled_steps_match_the_reference[...sum_product-table",
    "test_evidence_crosses_a_long_chain_before_convergence_is_claimed[",
    "test_temperature_divides_the_energy[",
    "test_a_sweep_is_prepared_once_for_each_colour[",
    "test_potts_distributions_and_draws[",
    "test_spans_draw_the_reference_spins[",
    "test_backends_draw_the_same_clusters[",
    "test_bits_of_volumes_equal_the_references[",
    "test_each_array_keeps_its_own_precision[",
    "test_the_energy_is_the_oracles[",
    "test_sums_from_below_are_below_and_close[",
    "test_steps_agree_for_any_number_of_labels[",
    "test_a_layer_is_a_correlation[",
    "test_refine_takes_a_network_s_layout_on_the_device[",
    "test_the_filter_s_gradients_are_the_reference_s[",
    "test_skipped_rows_may_hold_anything[",
    "test_a_warp_takes_several_weights_past_the_limit_on_blocks[",
    "test_the_steps_match_their_definitions[",
    "test_layers[...shape2",
    "test_ascend[",
    "test_backends_draw_alike[",
    "test_gpu_arrays_are_completed_on_the_gpu[",
    "test_a_sparse_matrix_on_the_gpu[",
)


def matches(name, pattern):
    start, _, rest = pattern.partition("...")
    return name.startswith(start) and rest in name


def pytest_addoption(parser):
    parser.addoption(
        "--first-tests-only", action="store_true", help="and list the kernels that were emulated"
    )


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Log(config))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    first = [next((item for item in items if matches(item.name, name)), None) for name in FIRST]
    rest = [] if config.option.first_tests_only else [item for item in items if item not in first]
    items[:] = [*filter(None, first), *rest]


class _Log:
    def __init__(self, config):
        self._config, self._kernels = config, set()

    def pytest_runtest_logreport(self, report):
        self._kernels |= {name.partition("<")[0] for name in counters.launches}
        if report.failed:
            terminal = self._config.get_terminal_writer()
            terminal.write(f"\nFAILED {report.nodeid}\n{report.longreprtext}\n", flush=True)

    def pytest_terminal_summary(self, terminalreporter):
        if self._config.option.first_tests_only:
            terminalreporter.write_line(f"Kernels: {' '.join(sorted(self._kernels))}")
