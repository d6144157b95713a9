"""Recommender systems: the gradient of a matrix factorisation's loss. Scatter-add to rows of factors."""

import numpy as np
from numba import float32, get_num_threads, prange, uint32

import numba_ka as ka
from benchmarks.application import Application, Kind
from benchmarks.case import parallel, parallel_any_order, serial
from benchmarks.problem import Output, Problem, uniform

RANK, MEAN, DECAY = 32, 3.5, 0.02


@ka.kernel
def rating_gradients(pairs: ka.Const, stars: ka.Const, users: ka.Const, films: ka.Const, d_users, d_films):
    r = ka.index()
    u, f = pairs[r]
    prediction = MEAN
    for k in range(RANK):
        prediction += users[u, k] * films[f, k]
    error = prediction - stars[r]
    for k in range(RANK):
        ka.atomic.add(d_users, (u, k), error * films[f, k] + DECAY * users[u, k])
        ka.atomic.add(d_films, (f, k), error * users[u, k] + DECAY * films[f, k])


@serial
def loop(pairs, stars, users, films, d_users, d_films):
    for r in range(len(pairs)):
        u, f = pairs[r]
        prediction = MEAN
        for k in range(RANK):
            prediction += users[u, k] * films[f, k]
        error = prediction - stars[r]
        for k in range(RANK):
            d_users[u, k] += error * films[f, k] + DECAY * users[u, k]
            d_films[f, k] += error * users[u, k] + DECAY * films[f, k]


@parallel_any_order
def parallel_loop(pairs, stars, users, films, d_users, d_films):
    # The first thread needs no copy. Loops of run-time length vectorise, where constant ones are written out.
    threads, rank = get_num_threads(), users.shape[1]
    user_copies = np.empty((threads - 1, len(users), rank), np.float32)
    film_copies = np.empty((threads - 1, len(films), rank), np.float32)
    for thread in prange(threads):
        to_users = user_copies[thread - 1] if thread else d_users
        to_films = film_copies[thread - 1] if thread else d_films
        if thread:
            to_users[:] = 0
            to_films[:] = 0
        for r in range(len(pairs) * thread // threads, len(pairs) * (thread + 1) // threads):
            u, f = uint32(pairs[r, 0]), uint32(pairs[r, 1])
            error = float32(MEAN) - float32(stars[r])
            for k in range(rank):
                error += users[u, k] * films[f, k]
            for k in range(rank):
                to_users[u, k] += error * films[f, k] + float32(DECAY) * users[u, k]
            for k in range(rank):
                to_films[f, k] += error * users[u, k] + float32(DECAY) * films[f, k]
    add_copies(user_copies, d_users)
    add_copies(film_copies, d_films)


@parallel
def add_copies(copies, total):
    for row in prange(len(total)):
        for thread in range(len(copies)):
            for k in range(total.shape[1]):
                total[row, k] += copies[thread, row, k]


COMMON = """
#define PARAMETERS const int *__restrict__ pairs, const uint8_t *__restrict__ stars, \\
    const float *__restrict__ users, const float *__restrict__ films, float *__restrict__ d_users, \\
    float *__restrict__ d_films, int n
"""

CPP = """
typedef float Floats __attribute__((vector_size(32), aligned(4), may_alias));
#define SHUFFLE __builtin_shufflevector
#define EACH(k, n) _Pragma("GCC unroll 8") for (int k = 0; k < n; k++)

// The lanes are factors. A batch's errors come first, so that no update waits for a sum.
extern "C" void rating_gradients(PARAMETERS) {
    const int BATCH = 32;
    float errors[BATCH];
    for (int first = 0; first < n; first += BATCH) {
        const int *pair = pairs + 2 * first, size = min(BATCH, n - first);
        for (int r = 0; r < size; r++) {
            long u = RANK * pair[2 * r], f = RANK * pair[2 * r + 1];
            const Floats *user = (const Floats *)(users + u), *film = (const Floats *)(films + f);
            Floats sum = user[0] * film[0];
            EACH(k, RANK / 8 - 1) sum += user[k + 1] * film[k + 1];
            auto four = SHUFFLE(sum, sum, 0, 1, 2, 3) + SHUFFLE(sum, sum, 4, 5, 6, 7);
            four += SHUFFLE(four, four, 2, 3, 2, 3);
            errors[r] = four[0] + four[1] + (MEAN - stars[first + r]);
        }
        for (int r = 0; r < size; r++) {
            long u = RANK * pair[2 * r], f = RANK * pair[2 * r + 1];
            float error = errors[r];
            EACH(k, RANK / 8) {
                Floats user = ((const Floats *)(users + u))[k], film = ((const Floats *)(films + f))[k];
                ((Floats *)(d_users + u))[k] += error * film + DECAY * user;
                ((Floats *)(d_films + f))[k] += error * user + DECAY * film;
            }
        }
    }
}
"""

CUDA = """
DEVICE void add_gradient(float *to, float error, float4 other, float4 own) {
    float4 v = make_float4(error * other.x + DECAY * own.x, error * other.y + DECAY * own.y,
                           error * other.z + DECAY * own.z, error * other.w + DECAY * own.w);
#if __CUDA_ARCH__ >= 900
    atomicAdd((float4 *)to, v);
#else
    atomicAdd(to, v.x), atomicAdd(to + 1, v.y), atomicAdd(to + 2, v.z), atomicAdd(to + 3, v.w);
#endif
}

// A team of threads takes its members' ratings in turn, with four factors each, so that a row is one access.
extern "C" __global__ void rating_gradients(PARAMETERS) {
    const int TEAM = RANK / 4;
    int thread = blockIdx.x * blockDim.x + threadIdx.x, member = thread % TEAM;
    #pragma unroll
    for (int turn = 0; turn < TEAM; turn++) {
        int r = thread - member + turn;
        int2 pair = ((const int2 *)pairs)[r];
        int u = RANK * pair.x + 4 * member, f = RANK * pair.y + 4 * member;
        float4 user = *(const float4 *)(users + u), film = *(const float4 *)(films + f);
        float sum = user.x * film.x + user.y * film.y + user.z * film.z + user.w * film.w;
        _Pragma("unroll") for (int step = 1; step < TEAM; step *= 2) sum += __shfl_xor_sync(~0u, sum, step);
        float error = sum + (MEAN - stars[r]);
        add_gradient(d_users + u, error, film, user);
        add_gradient(d_films + f, error, user, film);
    }
}
"""

ISPC = """
// Only a gang wider than a row has lanes to mask.
#if TARGET_WIDTH > RANK
#define EACH_FACTOR(k) for (uniform int k = 0; k < 1; k++) if (programIndex < RANK)
#else
#define EACH_FACTOR(k) _Pragma("unroll") for (uniform int k = 0; k < RANK; k += programCount)
#endif
static const uniform int BATCH = 32;

// The lanes are factors. A batch's errors come first, so that no update waits for a sum.
export void rating_gradients(const uniform int pairs[], const uniform uint8 stars[],
                             const uniform float users[], const uniform float films[],
                             uniform float d_users[], uniform float d_films[], uniform int n) {
    uniform float errors[BATCH];
    for (uniform int first = 0; first < n; first += BATCH) {
        const uniform int *uniform pair = pairs + 2 * first;
        uniform int size = min(BATCH, n - first);
        for (uniform int r = 0; r < size; r++) {
            uniform int u = RANK * pair[2 * r], f = RANK * pair[2 * r + 1];
            float sum = 0.0f;
            EACH_FACTOR(k) sum += users[u + k + programIndex] * films[f + k + programIndex];
            errors[r] = reduce_add(sum) + (MEAN - (uniform int)stars[first + r]);
        }
        for (uniform int r = 0; r < size; r++) {
            uniform int u = RANK * pair[2 * r], f = RANK * pair[2 * r + 1];
            uniform float error = errors[r];
            EACH_FACTOR(k) {
                float user = users[u + k + programIndex], film = films[f + k + programIndex];
                d_users[u + k + programIndex] += error * film + DECAY * user;
                d_films[f + k + programIndex] += error * user + DECAY * film;
            }
        }
    }
}
"""


def build(ratings: int, user_count: int, film_count: int, copies: int) -> Problem:
    # Shuffled ratings, in which some films are far more popular than others.
    rng = np.random.default_rng(1)
    u = rng.integers(user_count, size=ratings)
    f = rng.permutation(film_count)[(film_count * rng.random(ratings) ** 2).astype(np.int64)]
    stars = rng.integers(1, 6, ratings, np.uint8)
    users, films = uniform((user_count, RANK), 2, -0.5, 0.5), uniform((film_count, RANK), 3, -0.5, 0.5)
    error = MEAN + np.einsum("rk,rk->r", users[u], films[f], dtype=np.float64) - stars

    def gradient(index: np.ndarray, own: np.ndarray, others: np.ndarray) -> Output:
        terms = copies * (error[:, None] * others + DECAY * own[index])
        expected = np.stack([np.bincount(index, column, len(own)) for column in terms.T], axis=1)
        return Output(own.shape, np.float32, ..., expected, tolerance=1e-3, accumulates=True)

    pairs, n = np.tile(np.stack([u, f], axis=1).astype(np.int32), (copies, 1)), ratings * copies
    gradients = gradient(u, users, films[f]), gradient(f, films, users[u])
    return Problem((pairs, np.tile(stars, copies), users, films, *gradients), (n,), (n,))


APPLICATION = Application(
    "rating_gradients",
    (Kind.SCATTER, Kind.SHORT_ROWS, Kind.PYTHON_FLOATS),
    rating_gradients,
    loop,
    CPP,
    CUDA,
    ISPC,
    build,
    sizes={"tiny": (203, 17, 11, 1), "cpu": (2**17, 3000, 1700, 1), "gpu": (2**19, 50_000, 17_000, 8)},
    common=COMMON,
    constants={"RANK": RANK, "MEAN": f"{MEAN}f", "DECAY": f"{DECAY}f"},
    prange=parallel_loop,
)
