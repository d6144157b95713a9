"""What XLA calls. Native code; see `numba_ka.native.words`.

Ctrl-C can end a ctypes callback before its first line. ctypes only prints that, and XLA would go on
with results that nothing wrote.
"""

from numba_ka.native.words import Word, c, call_word, stack

C_FUNCTIONS = {"handle": "vww"}  # (frame, where to put an error or null)

UNANSWERED = -1
FRAME_API, API_NEW_ERROR, CANCELLED = 2, 6, 1
TEXT_0, TEXT_1, TEXT_2 = (int.from_bytes(part, "little") for part in (b"Keyboard", b"Interrup", b"t"))


def enter(frame: Word) -> Word:
    answer = stack(1)
    answer[0] = UNANSWERED
    c.handle(frame, answer)
    if answer[0] != UNANSWERED:
        return answer[0]
    text = stack(3)
    text[0] = TEXT_0
    text[1] = TEXT_1
    text[2] = TEXT_2
    error = stack(4)  # as `xla_ffi._NewError`
    error[0] = 32
    error[1] = 0
    error[2] = text
    error[3] = CANCELLED
    return call_word(frame[FRAME_API][API_NEW_ERROR], error)
