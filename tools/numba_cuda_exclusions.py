"""Why tests of numba-cuda may fail here. Each key is the first cell of a row in docs/from-cuda.md.

A pattern is matched against "test: reason". Most name a refusal. One for a failed comparison must name its
tests too, so that a wrong value in any other stays unexplained.
"""

from __future__ import annotations

import re


def _tests(names: str, reason: str) -> str:
    """`names` are apart by spaces, and each is a test's without `test_`."""
    return rf"::test_({'|'.join(names.split())}): .*({reason})"


EXCLUSIONS: dict[str, list[str]] = {
    "NVIDIA's compiler": [
        r"NVIDIA's compiler never sees it",
        r"'pre_launch_callbacks' of a configured kernel|does not serve cuda\.launchconfig",
        _tests(r"dump_\w+", "not found in ''"),
        _tests("compile_cabi_calling_device_function_returning_optional", "Untyped global name"),
        _tests("launch_config_sensitive_requires_recompile", "0 != 1"),  # counts its compiles
    ],
    "The driver's own calls": [
        r"this call needs NVIDIA's driver|does not serve (Context\.mem|Context\.create_module|cuda\.driver)",
        r'"cuda" is an NVIDIA driver library',
        _tests("fork", "DID NOT RAISE CudaDriverError"),
        _tests("ownership", "0 != 1"),  # counts pending deallocations
    ],
    "Linked CUDA C": [r"is linked CUDA C|it links CUDA C", r"has no attribute `from_buffer`"],
    "Cooperative groups": [r"cooperative groups are not supported"],
    "Raw pointers": [r"must not get its address", r"it is declared for \(u?int\d+\*"],
    "IPC": [r"does not serve .*get_ipc_handle"],
    "A heap": [r"needs heap allocation"],
    "Other element types": [
        r"has dtype (\|S|<U|datetime64)|is a datetime64|not for \(datetime64",
        r"an array of the extension type|bfloat16 is not supported",
        _tests("bfloat16", "CalledProcessError"),
    ],
    "Some Python": [
        r"is recursive, which a kernel cannot be|belongs to an outer scope|is read before it is assigned",
        r"`is` compares only with None|as_integer_ratio\(\) is not supported",
    ],
    "Writes to a captured array": [r"is global to the kernel"],
    "Errors": [
        _tests(
            r"coerce_input_types_unsafe_complex explicit_signatures_ambiguous_resolution "
            "explicit_signatures_(device|mixed|signatures|strings|tuples) "
            r"launch_bounds_\w+ non_integral_dims too_many_dims typing_error unconfigured_\w+ "
            "forall_negative_work invalid_aligments device_func_as_kernel_disallowed "
            "void_return overload_float_error_msg not_supported_call_from_jit",
            r"numba_ka\.errors\.(Launch|Compile)Error",
        ),
        _tests("user_exception", "Regex didn't match"),
        _tests("devicearray_contiguous_device_strided", "incompatible shape"),
        _tests("raise_in_device_function", "Unexpected success"),
    ],
    "Leniency": [
        _tests(
            r"no_double_specialize_\w+ ravel_stride_1d "
            "shared_memory_carveout_invalid_values negative_strided_copy_to_host "
            "devicearray_contiguous_(copy_device|slice) devicearray_transpose_wrongdim",
            "Error not raised",
        ),
        _tests(r"typing_vs_impl_signature_mismatch_\w+", "TypingError not raised"),
        _tests("gpu_array_interleaved", "Should raise exception"),
        _tests("coerce_input_types_unsafe explicit_signatures_unsafe", "Unexpected success"),
        _tests("devicearray_typing_order_broadcasted", "'C' != 'A'"),
        _tests("too_many_args", "'%lld %lld"),
    ],
    "Warnings": [r"DID NOT WARN", _tests("missing_source", "0 != 1")],
    "Streams": [_tests(r"sync consume_sync launch_sync\w*", "Expected 'synchronize'|Calls not found")],
    "Compiling": [
        r"test_caching\.py.*: AssertionError: \d+ != \d+ : \[",  # counts the files of `cache=True`
        _tests(r"cannot_cache_\w+", "not raised"),
        r"AssertionError: TypingError not raised",  # by a decorator with a signature
        _tests("record_alignment_error", "Exception not raised"),
    ],
    "Globals": [
        _tests("recompile", "15 and 6"),
        _tests("ex_globals_constant_capture", r"22\.0 \(ACTUAL\), 10\.8"),
    ],
}


def exclusion_of(test: str, reason: str) -> str | None:
    failure = f"{test}: {reason}"
    matches = (row for row, patterns in EXCLUSIONS.items() if any(re.search(p, failure) for p in patterns))
    return next(matches, None)
