"""A condition for `test_fit`, alone in its module since all of that becomes machine code."""


def short_extent(array, axis):
    return array.shape[axis] if array.shape[axis] <= 4 else 0
