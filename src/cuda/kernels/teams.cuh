/* What the threads of a team do together; teams.h describes the division of the work. Every thread
 * of a block must reach each function that combines values, even if its team has no slice. */
#pragma once

#include "cuda/kernels/teams.h"

#define WARP 32

#define DIM_KERNEL(Parameters)                                       \
    extern "C" __global__ void __launch_bounds__(TEAM_BLOCK_THREADS) \
        KERNEL_NAME(const __grid_constant__ Parameters p)

template <typename Value> static inline Value shuffle(Value value, int source_thread) {
    uint32_t words[(sizeof value + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32_t &word : words)
        word = __shfl_sync(0xffffffff, word, source_thread % WARP);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Shows the value to the whole block, by thread, until the next call. */
template <typename Value> static inline const Value *publish(Value value) {
    __shared__ Value values[TEAM_BLOCK_THREADS];
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    return values;
}

/* One thread's view of its team, which has the elements from `begin` to `end` of a slice. */
struct Team {
    const Teams &all;
    int64_t slice, origin; /* the origin is the offset of the slice's first element */
    int64_t begin, end;
    int member;
    bool is_idle; /* its slice is past the last, and must not be touched */

    int side() const {
        return 1 << all.side_bits;
    }
    int width() const {
        return 1 << all.width_bits;
    }
    /* The threads from which this team and those beside it are drawn. */
    int span() const {
        return side() << all.width_bits;
    }
    bool leads() const {
        return member == 0 && !is_idle;
    }
    int64_t offset_of(int64_t index) const {
        return origin + index * all.inner;
    }

    /* This thread's share is every width-th element. */
    int64_t share() const {
        return is_idle ? 0 : (end - begin - member + width() - 1) >> all.width_bits;
    }
    int64_t index_in_share(int64_t k) const {
        return begin + member + (k << all.width_bits);
    }

    /* Calls visit(offset, index) for the share, in order. */
    void for_each(auto visit) const {
#pragma unroll 4
        for (int64_t k = 0, count = share(); k < count; k++)
            visit(offset_of(index_in_share(k)), index_in_share(k));
    }

    /* Gives every member the merger of all their values. The order must not matter to `merge`. */
    template <typename Value> Value fold(Value value, auto merge) const {
#pragma unroll 1
        for (int distance = side(); distance < span(); distance *= 2) {
            int partner = threadIdx.x ^ distance;
            value =
                merge(value, distance < WARP ? shuffle(value, partner) : publish(value)[partner]);
        }
        return value;
    }

    template <typename Value> Value total(Value value) const {
        return fold(value, [](Value a, Value b) { return a + b; });
    }

    /* The sum of term(offset) over the share. As on the CPU, only a short run of terms is added in
     * their own type before it moves to a Total. */
    template <typename Total = double> Total share_sum(auto term) const {
        const int run_length = 16;
        Total total = 0;
#pragma unroll 1
        for (int64_t start = 0, count = share(); start < count; start += run_length) {
            decltype(term(0)) run = 0;
#pragma unroll 4
            for (int k = 0; k < (int)min(count - start, (int64_t)run_length); k++)
                run += term(offset_of(index_in_share(start + k)));
            total += run;
        }
        return total;
    }

    template <typename Total = double> Total sum(auto term) const {
        return total(share_sum<Total>(term));
    }

    template <typename Summary> Summary &summary_of_piece(int64_t piece) const {
        static_assert(sizeof(Summary) <= SUMMARY_BYTES);
        return ((Summary *)all.summaries)[slice * all.pieces + piece];
    }
};

/* Calls work(team) for each slice that this thread has a part in. blockIdx.y is the piece. */
static inline void for_each_team(const Teams &all, auto work) {
    const int thread = threadIdx.x, slices_in_block = blockDim.x >> all.width_bits;
    const int column = thread & ((1 << all.side_bits) - 1), row = thread >> all.side_bits;
    const int member = row & ((1 << all.width_bits) - 1);
    const int64_t begin = blockIdx.y * all.piece_length;
    const int64_t end = min(begin + all.piece_length, all.length);
#pragma unroll 1
    for (int64_t first = (int64_t)blockIdx.x * slices_in_block; first < all.slices;
         first += (int64_t)gridDim.x * slices_in_block) {
        int64_t slice = first + (row >> all.width_bits << all.side_bits) + column, outer = slice;
        int64_t origin = all.inner > 1 ? split_index(&outer, all.inner) : 0;
        origin += outer * all.length * all.inner;
        work(Team{all, slice, origin, begin, end, member, slice >= all.slices});
    }
}

/* Runs an operation that needs a summary of the whole slice. It has these members:
 *
 *     Summary              a type, whose value `none()` stands for no elements
 *     summarize(team)      that of the team's elements, for every member
 *     merge(a, b)          that of two parts of a slice, given in either order
 *     finish(team, whole)  writes the team's results */
template <typename Operation> static inline void summarize_slices(const Teams &all, Operation op) {
    typedef typename Operation::Summary Summary;
    for_each_team(all, [&](const Team &team) {
        Summary summary = op.none();
        if (all.pass == PASS_FINISH) {
#pragma unroll 1
            for (int piece = team.member; !team.is_idle && piece < all.pieces;
                 piece += team.width())
                summary = op.merge(summary, team.summary_of_piece<Summary>(piece));
            summary = team.fold(summary, op.merge);
        } else {
            summary = op.summarize(team);
        }
        if (all.pass != PASS_SUMMARIZE)
            op.finish(team, summary);
        else if (team.leads())
            team.summary_of_piece<Summary>(blockIdx.y) = summary;
    });
}
