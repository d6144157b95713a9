"""The rules for host tensors hold for CUDA tensors."""

import pytest

from tests.runtime.test_torch import (  # noqa: F401
    test_a_bound_launch_follows_a_tensor,
    test_a_bound_launch_refuses_a_tensor_that_is_no_longer_the_same,
    test_a_tensor_stays_resizable,
    test_a_tensor_without_its_values_in_memory_is_refused,
    test_a_write_that_autograd_would_need_is_warned_of,
    test_autograd_learns_of_a_write,
    test_reading_binding_and_tuning_are_no_writes,
    test_repeated_launches_read_each_tensor_anew,
    test_torch_compile_breaks_its_graph_at_each_entry_point,
)

pytestmark = pytest.mark.only_on("cuda")


@pytest.fixture
def device(gpu):
    return "cuda"
