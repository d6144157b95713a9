"""Functions in the native subset, which Python can run too."""

LIMIT = 7


def choices(a, b):
    low, high = min(a, b), max(a, b)
    low, high = high, low
    return (a and b) + 10 * (a or b) + 100 * (low if not a else -high) + 1000 * (0 < a <= b)


def loops(a, b):
    total = 0
    for i in range(a):
        if i == LIMIT:
            break
        for j in range(i, b):
            if j % 3 == 0 or j == i:
                continue
            if total > 40:
                return -total
            total += bool(choices(1 if j & 1 else 0, 0)) + j
    while b > 1 and total < 99:
        b >>= 1
        total = total * 2 | 1
    return total
