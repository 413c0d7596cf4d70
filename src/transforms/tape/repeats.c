/* Merging repeats: common subexpressions, and checks that have been made already.
 *
 * Jobs have padding, and fields that a kernel ignores, so their bytes cannot be compared. Each
 * kernel that is worth it has a case in `describe_job`, which must name all that a result depends
 * on. Steps of other kernels are left alone. */
#include "kernels/along_dim.h"
#include "kernels/factorize.h"
#include "kernels/gemm.h"
#include "kernels/predicates.h"
#include "kernels/range.h"
#include "transforms/tape/steps.h"

#define KEY_WORDS 64
/* Up to this size, constants are told by their values: each 2.0 in a program is another buffer. */
#define SHORT_CONSTANT 32

/* Equal for two steps that compute the same from the same places. */
typedef struct {
    int count; /* above KEY_WORDS if they did not fit */
    uint64_t words[KEY_WORDS];
} Key;

static void add_word(Key *key, uint64_t word) {
    if (key->count < KEY_WORDS)
        key->words[key->count] = word;
    key->count++;
}

static void add_bytes(Key *key, const void *bytes, int64_t nbytes) {
    for (int64_t at = 0; at < nbytes; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (LIKELY(nbytes - at >= (int64_t)sizeof word))
            memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, nbytes - at);
        add_word(key, word);
    }
}

/* The fields of a job from one to another, with no padding between them. */
#define ADD_FIELDS(key, first, last) \
    add_bytes(key, &(first), (char *)(&(last) + 1) - (char *)&(first))

static void add_layouts(Key *key, const Step *step) {
    for (int i = 0; i < step->kernel->strided_count; i++) {
        const Input *operand = (const Input *)((char *)step->job + step->kernel->strided[i]);
        const int64_t nbytes = operand->shape.ndim * sizeof(int64_t);
        add_word(key, nbytes);
        add_bytes(key, operand->shape.sizes, nbytes);
        add_bytes(key, operand->strides, operand->strides ? nbytes : 0);
    }
}

static void add_product(Key *key, const Product *product) {
    ADD_FIELDS(key, product->m, product->b_column);
    ADD_FIELDS(key, product->addend_row, product->subtracts);
}

static bool describe_job(Key *key, const Step *step) {
    if (as_map(step)) {
        const MapJob *job = step->job;
        add_word(key, (uintptr_t)job->kernel);
        add_word(key, job->axis_count);
        ADD_FIELDS(key, job->axes[0], job->axes[job->axis_count - 1]);
    } else if (step->kernel == &kernel_along_dim) {
        const DimJob *job = step->job;
        add_word(key, (uintptr_t)job->kernel);
        ADD_FIELDS(key, job->outer, job->divisor);
    } else if (step->kernel == &kernel_any_true) {
        add_word(key, ((const RunJob *)step->job)->count);
    } else if (step->kernel == &kernel_within) {
        const WithinJob *job = step->job;
        ADD_FIELDS(key, job->low, job->high);
    } else if (step->kernel == &kernel_in_range) {
        const RangeJob *job = step->job;
        ADD_FIELDS(key, job->lowest, job->flags);
    } else if (step->kernel == &kernel_product) {
        add_product(key, step->job);
    } else if (step->kernel == &kernel_batched_product) {
        add_product(key, &((const BatchedProductJob *)step->job)->each);
    } else if (step->kernel == &kernel_factorize) {
        const FactorizeJob *job = step->job;
        ADD_FIELDS(key, job->kind, job->reports_fault);
        ADD_FIELDS(key, job->batch_ndim, job->batch_ndim);
        ADD_FIELDS(key, job->n, job->k);
    } else {
        return false;
    }
    add_layouts(key, step);
    return true;
}

static bool describe_step(Key *key, const Tape *tape, const Step *step) {
    key->count = 0;
    add_word(key, (uintptr_t)step->kernel);
    add_word(key, step->dtype | (step->guard != NO_GUARD) << 8);
    if (step->guard != NO_GUARD)
        add_word(key, step->outcome);
    if (!describe_job(key, step))
        return false;
    FOR_USES (use, step) {
        const Buffer *buffer = &tape->buffers[use->buffer];
        const int64_t nbytes = use->end - use->begin;
        const bool is_value = buffer->kind == BUFFER_CONSTANT && nbytes <= SHORT_CONSTANT;
        add_word(key, (uint64_t)use->field << 32 | is_value << 16 | use->kind << 8 | use->dtype);
        if (is_value) {
            add_word(key, nbytes << 8 | (use->offset - use->begin));
            add_bytes(key, buffer->data + use->begin, nbytes);
        } else if (use->kind != USE_WORKSPACE) {
            add_word(key, use_writes(use) ? buffer->nbytes : use->buffer);
            add_word(key, use->offset);
        }
    }
    return key->count <= KEY_WORDS;
}

static uint64_t hash_of(const Key *key) {
    uint64_t hash = 0;
    for (int i = 0; i < key->count; i++)
        hash = (hash << 26 | hash >> 38) * 0x9e3779b97f4a7c15 + key->words[i];
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

typedef struct {
    uint32_t hash;
    int32_t after; /* 1 + the number of the latest step with some key, or 0 for a free entry */
} Entry;

typedef struct {
    Tape *tape;
    Life *lives;
    Move *moves;
    int32_t *written_before; /* for each buffer, 1 + the latest step so far that wrote to it */
    Entry *entries;
    uint32_t mask;
} Merger;

/* Whether all that the step writes stays as it is from then on. */
static bool has_final_results(const Merger *merger, const Step *step) {
    FOR_USES (use, step)
        if (use->kind == USE_UPDATE ||
            (use->kind == USE_FILL && (merger->lives[use->buffer].writes > 1 ||
                                       merger->tape->buffers[use->buffer].kind == BUFFER_INPUT)))
            return false;
    return true;
}

/* The entry of an earlier step with this key, or else a free one. */
static Entry *find_entry(const Merger *merger, const Key *key, uint32_t hash) {
    for (uint32_t at = hash;; at++) {
        Entry *entry = &merger->entries[at & merger->mask];
        Key other;
        if (!entry->after ||
            (entry->hash == hash &&
             describe_step(&other, merger->tape, &merger->tape->steps[entry->after - 1]) &&
             other.count == key->count &&
             !memcmp(other.words, key->words, key->count * sizeof *key->words)))
            return entry;
    }
}

static bool can_reuse(const Merger *merger, const Step *step, const Entry *earlier) {
    FOR_USES (use, step)
        if (use_writes(use) ? !is_temporary(merger->tape, use)
                            : merger->written_before[use->buffer] >= earlier->after)
            return false;
    return true;
}

static void merge_step(Merger *merger, int32_t number) {
    Step *step = &merger->tape->steps[number];
    Key key;
    if (!has_final_results(merger, step) || !describe_step(&key, merger->tape, step))
        return;
    const uint32_t hash = hash_of(&key);
    Entry *entry = find_entry(merger, &key, hash);
    if (!entry->after || !can_reuse(merger, step, entry)) {
        *entry = (Entry){hash, number + 1};
        return;
    }
    const Use *earlier = merger->tape->steps[entry->after - 1].uses;
    for (int u = 0; u < step->use_count; u++)
        if (step->uses[u].kind == USE_FILL)
            merger->moves[step->uses[u].buffer] = (Move){true, earlier[u].buffer};
    drop_step(step);
}

bool merge_repeats(Tape *tape) {
    if (tape->has_aliases)
        return true;
    uint32_t size = 2;
    while (size < 2 * (uint32_t)tape->step_count)
        size *= 2;
    Merger merger = {tape,
                     find_lives(tape, steps_of(tape)),
                     new_table(tape->buffer_count, sizeof(Move)),
                     new_table(tape->buffer_count, sizeof(int32_t)),
                     new_table(size, sizeof(Entry)),
                     size - 1};
    const bool ok = merger.lives && merger.moves && merger.written_before && merger.entries;
    for (int32_t s = 0; ok && s < tape->step_count; s++) {
        FOR_USES (use, &tape->steps[s]) {
            follow_move(merger.moves, use);
            if (use_writes(use))
                merger.written_before[use->buffer] = s + 1;
        }
        merge_step(&merger, s);
    }
    close_gaps(tape);
    free(merger.lives);
    free(merger.moves);
    free(merger.written_before);
    free(merger.entries);
    return ok;
}
