"""The checker, which compiled kernels call. It is written in the vocabulary of `native.words`.

Groups run one after another. Each access gets a stamp that says when, where and by whom it was made, and each
element has a shadow cell with the stamps that a later access could still race with. Two accesses race if they
conflict and nothing in the language orders them, so which of them happened to come first does not matter.

    records   the memory that Python and the checker share
    ordering  whether one access happens before another: barriers, fences and atomics
    cells     which stamps a cell must keep
    tallies   races that do not end the launch: which to waive, and how many there are
    hooks     what kernels call, and the loop over groups
"""
