/* The kernel around a generated body. geometry.py explains the ranges, and source.py packs a Part.
 *
 * The text before this defines the counts, and Scalars, Loaded, load() and either store(), or
 * Total, evaluate() and combine(). */

struct Range {
    u32 size, span, n_blocks, shift, n_threads;
};

/* A part is one loop. A launch may have several, such as the pieces of a concatenation. */
struct Part {
    char *data[N_OPERANDS];
    i64 strides[N_KEPT + N_OUTER][N_OPERANDS];
    i64 split_stride; /* A reduction's partial results are so far apart. */
    u64 identity;
    Scalars scalars;
    i32 inner_strides[N_OPERANDS];
    u32 lengths[N_KEPT + N_OUTER];
    Range kept, outer, inner;
    u32 first_block;
};

struct Parts {
    Part parts[N_PARTS]; /* The count is a power of two. */
};

/* These are the points of a range that one thread visits, at steps of the range's n_threads. */
struct Walk {
    u32 first, end;
};

INLINE u32 lane_in(const Range &range)
{
    return threadIdx.x >> range.shift & (range.n_threads - 1);
}

INLINE Walk walk_of(const Range &range, u32 block)
{
    u32 start = block * range.span;
    return {start + lane_in(range), smaller(start + range.span, range.size)};
}

/* Moves the operands to a point of the range that has the axes from FIRST to before END. */
template <int FIRST, int END>
INLINE void advance(const Part &part, u32 point, char *const *from, char **to)
{
#pragma unroll
    for (int axis = FIRST; axis < END; axis++) {
        u32 position = axis + 1 < END ? point % part.lengths[axis] : point;
        point /= part.lengths[axis];
#pragma unroll
        for (int i = 0; i < N_OPERANDS; i++) {
            to[i] = (axis == FIRST ? from[i] : to[i]) + position * part.strides[axis][i];
        }
    }
}

/* All loads of a round are issued before the first is used. */
template <class Visit>
INLINE void visit_points(const Part &part, char *const *data, u32 block, Visit visit)
{
    Walk outer = walk_of(part.outer, block / part.inner.n_blocks);
    Walk inner = walk_of(part.inner, block % part.inner.n_blocks);
    u32 step = part.inner.n_threads;
#pragma unroll 1
    for (u32 point = outer.first; point < outer.end; point += part.outer.n_threads) {
        char *row[N_OPERANDS];
        advance<N_KEPT, N_KEPT + N_OUTER>(part, point, data, row);
#pragma unroll 1
        for (u32 first = inner.first; first < inner.end; first += UNROLL * step) {
            Loaded loaded[UNROLL];
#pragma unroll
            for (u32 i = 0; i < UNROLL; i++) {
                u32 position = smaller(first + i * step, inner.end - 1);
                loaded[i] = load(row, part.inner_strides, (i32)position);
            }
#pragma unroll
            for (u32 i = 0; i < UNROLL; i++) {
                if (first + i * step < inner.end) {
                    visit(loaded[i], row, (i32)(first + i * step));
                }
            }
        }
    }
}

#if N_KEPT == 0

INLINE void run_part(const Part &part, u32 block)
{
    visit_points(part, part.data, block, [&](const Loaded &in, char *const *row, i32 position) {
        store(in, part.scalars, row, part.inner_strides, position);
    });
}

#else

/* Combines the totals of the threads that share a kept point, and returns whether this thread has
 * the result. A thread uses only what comes from threads of a higher index. */
INLINE bool combine_in_block(const Range &kept, Total &total)
{
    const u32 WARP_THREADS = 32;
    /* Threads whose indices differ only in these bits share a kept point. */
    u32 bits = (BLOCK_THREADS - 1) & ~((kept.n_threads - 1) << kept.shift);
#pragma unroll
    for (u32 distance = 1; distance < WARP_THREADS; distance *= 2) {
        if (bits & distance) {
            total = combine(total, (Total)__shfl_down_sync(~0u, +total, distance));
        }
    }
    bool has_result = (threadIdx.x & bits) == 0;
    if (bits >= WARP_THREADS) {
        __shared__ Total totals[BLOCK_THREADS];
        totals[threadIdx.x] = total;
        __syncthreads();
#pragma unroll
        for (u32 distance = WARP_THREADS; distance < BLOCK_THREADS; distance += WARP_THREADS) {
            if (has_result && (distance & ~bits) == 0) {
                total = combine(total, totals[threadIdx.x + distance]);
            }
        }
    }
    return has_result;
}

INLINE void run_part(const Part &part, u32 block)
{
    u32 split = block / part.kept.n_blocks;
    Walk kept = walk_of(part.kept, block % part.kept.n_blocks);
    char *data[N_OPERANDS];
    advance<0, N_KEPT>(part, smaller(kept.first, kept.end - 1), part.data, data);
    Total total;
    memcpy(&total, &part.identity, sizeof total);
    if (kept.first < kept.end) {
        visit_points(part, data, split, [&](const Loaded &in, char *const *, i32) {
            total = combine(total, evaluate(in, part.scalars));
        });
    }
    if (combine_in_block(part.kept, total) && kept.first < kept.end) {
        *(Total *)(data[0] + split * part.split_stride) = total;
    }
}

#endif

/* Without this qualifier, indexing the parts could copy them all to each thread's stack. */
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    cudacluster_fused(const IN_PLACE Parts all)
{
    u32 index = 0;
#pragma unroll
    for (u32 step = N_PARTS / 2; step != 0; step /= 2) {
        index += blockIdx.x >= all.parts[index + step].first_block ? step : 0;
    }
    run_part(all.parts[index], blockIdx.x - all.parts[index].first_block);
}
