"""Networking: the CRC-32 of each of many packets, a byte at a time through a constant table."""

import zlib

import numpy as np

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import serial
from benchmarks.problem import Output, Problem, sample, uniform

LENGTH = 64


def remainder(value: int) -> int:
    for _ in range(8):
        value = (value >> 1) ^ (0xEDB88320 if value & 1 else 0)
    return value


REMAINDERS = tuple(remainder(byte) for byte in range(256))
REMAINDER_ARRAY = np.array(REMAINDERS, np.uint32)


@ka.kernel
def crc32(packets: ka.Const, out):
    i = ka.index()
    crc = 0xFFFFFFFF
    for k in range(LENGTH):
        crc = REMAINDERS[(crc ^ packets[i, k]) & 0xFF] ^ (crc >> 8)
    out[i] = crc ^ 0xFFFFFFFF


@serial
def loop(packets, out):
    for i in range(out.size):
        crc = 0xFFFFFFFF
        for k in range(LENGTH):
            crc = REMAINDER_ARRAY[(crc ^ packets[i, k]) & 0xFF] ^ (crc >> 8)
        out[i] = crc ^ 0xFFFFFFFF


COMMON = """
TABLE uint32_t remainders[256] = {REMAINDERS};

// Takes in four bytes, which were loaded as one little-endian word.
DEVICE uint32_t update(const uint32_t *table, uint32_t crc, uint32_t word) {
    crc ^= word;
    for (int byte = 0; byte < 4; byte++) crc = table[crc & 0xFF] ^ (crc >> 8);
    return crc;
}
"""

CPP = """
// Each look-up waits for the one before it, so several packets go side by side.
template <int COUNT> DEVICE void checksums(const uint8_t *packets, uint32_t *out) {
    uint32_t crc[COUNT];
    for (int p = 0; p < COUNT; p++) crc[p] = 0xFFFFFFFF;
    for (int k = 0; k < LENGTH; k += 4)
        #pragma GCC unroll 8
        for (int p = 0; p < COUNT; p++) {
            uint32_t word;
            memcpy(&word, packets + p * LENGTH + k, 4);
            crc[p] = update(remainders, crc[p], word);
        }
    for (int p = 0; p < COUNT; p++) out[p] = ~crc[p];
}

extern "C" void crc32(const uint8_t *__restrict__ packets, uint32_t *__restrict__ out, int n) {
    int i = 0;
    for (; i + 8 <= n; i += 8) checksums<8>(packets + i * LENGTH, out + i);
    for (; i < n; i++) checksums<1>(packets + i * LENGTH, out + i);
}
"""

CUDA = """
extern "C" __global__ void crc32(const uint4 *__restrict__ packets, uint32_t *__restrict__ out, int n) {
    __shared__ uint32_t table[256];
    for (int k = threadIdx.x; k < 256; k += blockDim.x) table[k] = remainders[k];
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t crc = 0xFFFFFFFF;
    #pragma unroll
    for (int k = 0; k < LENGTH / 16; k++) {
        uint4 words = packets[i * (LENGTH / 16) + k];
        crc = update(table, crc, words.x);
        crc = update(table, crc, words.y);
        crc = update(table, crc, words.z);
        crc = update(table, crc, words.w);
    }
    out[i] = ~crc;
}
"""

ISPC = """
static const uniform uint32 remainders[256] = {REMAINDERS};

// There is no gather of bytes, so the packets are read as little-endian words.
export void crc32(const uniform uint32 packets[], uniform uint32 out[], uniform int n) {
    foreach (i = 0 ... n) {
        uint32 crc = 0xFFFFFFFF;
        for (uniform int k = 0; k < LENGTH / 4; k++) {
            crc ^= packets[i * (LENGTH / 4) + k];
            #pragma unroll
            for (uniform int byte = 0; byte < 4; byte++) crc = remainders[(int)(crc & 0xFF)] ^ (crc >> 8);
        }
        out[i] = ~crc;
    }
}
"""


def build(n: int) -> Problem:
    packets = uniform((n, LENGTH), seed=1, high=256, dtype=np.uint8)
    where = sample(n, 2**14)
    expected = np.array([zlib.crc32(packet) for packet in packets[where]], np.uint32)
    return Problem((packets, Output(n, np.uint32, where, expected)), (n,), extents=(n,))


APPLICATION = Application(
    "crc32",
    (Kind.TABLE, Kind.SMALL_INTEGERS),
    crc32,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (75,), "cpu": (2**16,), "gpu": (2**22,)},
    common=COMMON,
    constants={"LENGTH": LENGTH, "REMAINDERS": ", ".join(f"{value:#x}u" for value in REMAINDERS)},
)
