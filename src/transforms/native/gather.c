/* Bringing lanes together in one vector, by the cheapest means that fits their pattern. While it
 * works on a part of them, the other lanes are *holes*, which are 0 and may hold anything. */
#include <string.h>

#include "transforms/native/ir.h"

typedef struct {
    Ir *ir;
    bool is_wide;
    int count;
    Lane lanes[MAX_WORDS];
} Request;

static Value gather(Request *request);

#define FOR_LANES(i, request)                  \
    for (int i = 0; i < (request)->count; i++) \
        if ((request)->lanes[i])

static Value move(const Request *request, Op op, int mode, Value a, Value b, Value c) {
    return ir_add(request->ir,
                  (Instruction){op, request->count, request->is_wide, mode, {a, b, c}});
}

static int first_lane(const Request *request) {
    int first = 0;
    while (!request->lanes[first])
        first++;
    return first;
}

/* Which word of its source becomes this word of the result. A mask is widened by repeating it. */
static int source_word(const Request *request, int word) {
    const Lane lane = request->lanes[word >> request->is_wide];
    return word_of(lane) + (word & request->is_wide & source_of(request->ir, lane)->is_wide);
}

/* Makes all the constants lanes of one vector, in which each is in its place. */
static void merge_constants(Request *request) {
    const Ir *ir = request->ir;
    uint32_t words[MAX_WORDS] = {0}, found = 0;
    for (int w = 0; w < request->count << request->is_wide; w++) {
        const Lane lane = request->lanes[w >> request->is_wide];
        if (!lane || source_of(ir, lane)->op != OP_CONSTANT)
            continue;
        const char *bytes = ir->pool + source_of(ir, lane)->offset;
        memcpy(&words[w], bytes + source_word(request, w) * WORD_BYTES, WORD_BYTES);
        found |= 1 << (w >> request->is_wide);
    }
    const Value merged =
        found ? ir_constant(request->ir, words, request->count, request->is_wide) : 0;
    for (int i = 0; found >> i; i++)
        if (found >> i & 1)
            request->lanes[i] = merged * MAX_WORDS + (i << request->is_wide);
}

/* One load, if the lanes are in memory and either repeat or follow one another. Otherwise 0. */
static Value load_directly(const Request *request) {
    Ir *ir = request->ir;
    const int first = first_lane(request), size = lane_bytes(request->is_wide);
    const Instruction *source = source_of(ir, request->lanes[first]);
    const int32_t buffer = source->buffer;
    const int64_t address = source->offset + word_of(request->lanes[first]) * WORD_BYTES;
    bool repeats = true, follows = true;
    FOR_LANES(i, request) {
        source = source_of(ir, request->lanes[i]);
        if (!is_in_memory(ir, source) || source->buffer != buffer)
            return 0;
        const int64_t distance = source->offset + word_of(request->lanes[i]) * WORD_BYTES - address;
        repeats &= distance == 0;
        follows &= distance == (i - first) * size;
    }
    if (repeats)
        return ir_load(ir, request->count > 1 ? OP_LOAD_SPLAT : OP_LOAD, request->count,
                       request->is_wide, buffer, address);
    const int lanes = power_of_two_from(request->count);
    const int64_t wanted = address - first * size;
    const int64_t start =
        smaller(wanted, ir->tape->buffers[buffer].nbytes / size * size - lanes * size);
    if (!follows || start < 0)
        return 0;
    const Value loaded = ir_load(ir, OP_LOAD, lanes, request->is_wide, buffer, start);
    if (start == wanted)
        return loaded;
    const bool can_shift =
        ir->vector_bytes == MAX_VECTOR_BYTES || lanes * size <= 16 || request->is_wide;
    return can_shift ? move(request, OP_SHIFT, wanted - start, loaded, 0, 0) : 0;
}

/* The number of words by which the source's lanes all move down, or -1. */
static int shift_for(const Request *request, Value source) {
    int shift = -1;
    for (int w = 0; w < request->count << request->is_wide; w++) {
        if (value_of(request->lanes[w >> request->is_wide]) != source)
            continue;
        const int own = source_word(request, w) - w;
        if (own < 0 || (shift >= 0 && own != shift))
            return -1;
        shift = own;
    }
    return shift;
}

/* Any words of one source, or of two. The instruction must be as wide as what it reads. */
static Value permute(const Request *request, Value a, Value b) {
    const int words = request->count << request->is_wide;
    int width = larger(words, b ? 4 : 8);
    for (int w = 0; w < words; w++)
        width = larger(width, source_word(request, w) + 1);
    width = power_of_two_from(width);
    uint32_t numbers[MAX_WORDS] = {0};
    for (int w = 0; w < words; w++) {
        const Value source = value_of(request->lanes[w >> request->is_wide]);
        numbers[w] = source_word(request, w) + (b && source == b ? width : 0);
    }
    const Value order = ir_constant(request->ir, numbers, width, false);
    return ir_add(request->ir,
                  (Instruction){b ? OP_SHUFFLE : OP_PERMUTE, width >> request->is_wide,
                                request->is_wide, .args = {a, b ? b : order, b ? order : 0}});
}

static Value gather_from_one(const Request *request, Value source) {
    const Ir *ir = request->ir;
    const int shift = shift_for(request, source), words = request->count << request->is_wide;
    if (shift == 0)
        return source;
    if (shift > 0 && (ir->vector_bytes == MAX_VECTOR_BYTES || shift % 2 == 0 || shift + words <= 4))
        return move(request, OP_SHIFT, shift * WORD_BYTES, source, 0, 0);
    const Lane first = request->lanes[first_lane(request)];
    bool repeats = request->count > 1 && source_of(ir, first)->is_wide == request->is_wide;
    FOR_LANES(i, request)
    repeats &= request->lanes[i] == first;
    return repeats ? move(request, OP_SPLAT, word_of(first) * WORD_BYTES, source, 0, 0)
                   : permute(request, source, 0);
}

/* The two halves side by side, unless they share a source or the first is all holes. */
static Value concatenate(const Request *request) {
    const int half = power_of_two_from(request->count) / 2;
    if (first_lane(request) >= half)
        return 0;
    for (int low = 0; low < half; low++)
        for (int high = half; request->lanes[low] && high < request->count; high++)
            if (value_of(request->lanes[low]) == value_of(request->lanes[high]))
                return 0;
    Request low = *request, high = {request->ir, request->is_wide, request->count - half};
    low.count = half;
    memcpy(high.lanes, request->lanes + half, high.count * sizeof(Lane));
    const Value a = gather(&low), b = gather(&high);
    return move(request, OP_CONCAT, half * lane_bytes(request->is_wide), a, b, 0);
}

/* Gathers from the sources given and from the others apart, and blends the two. */
static Value blend(const Request *request, const Value *sources, int source_count) {
    Request chosen = *request, others = *request;
    uint32_t mask[MAX_WORDS] = {0};
    FOR_LANES(i, request) {
        bool is_chosen = false;
        for (int s = 0; s < source_count; s++)
            is_chosen |= value_of(request->lanes[i]) == sources[s];
        (is_chosen ? others.lanes : chosen.lanes)[i] = 0;
        mask[i << request->is_wide] = mask[(i << request->is_wide) + request->is_wide] = -is_chosen;
    }
    const Value yes = gather(&chosen), no = gather(&others);
    return move(request, OP_SELECT, 0,
                ir_constant(request->ir, mask, request->count, request->is_wide), yes, no);
}

/* At least one lane is no hole. */
static Value gather(Request *request) {
    Ir *ir = request->ir;
    while (!request->lanes[request->count - 1])
        request->count--;
    Value result = load_directly(request);
    if (result)
        return result;
    merge_constants(request);

    Value sources[MAX_WORDS];
    int count = 0;
    FOR_LANES(i, request) {
        int s = 0;
        for (sources[count] = value_of(request->lanes[i]); sources[s] != sources[count];)
            s++;
        count += s == count;
    }
    if (count == 1)
        return gather_from_one(request, sources[0]);

    const bool one_shuffle_does = count == 2 && ir->vector_bytes == MAX_VECTOR_BYTES;
    const Progress before = ir->at;
    if ((result = concatenate(request)) && (!one_shuffle_does || ir->at.cost <= before.cost + 1))
        return result;
    ir->at = before;
    if (one_shuffle_does && (shift_for(request, sources[0]) || shift_for(request, sources[1])))
        return permute(request, sources[0], sources[1]);
    return blend(request, sources, (count + 1) / 2);
}

Value ir_gather(Ir *ir, const Lane *lanes, int count, bool is_wide) {
    const Instruction *source = source_of(ir, lanes[0]);
    bool is_in_place = word_of(lanes[0]) == 0 && source->is_wide == is_wide &&
                       (source->op > OP_LOAD_SPLAT || source->lanes == count);
    for (int i = 1; is_in_place && i < count; i++)
        is_in_place = lanes[i] == lanes[0] + (i << is_wide);
    if (is_in_place)
        return value_of(lanes[0]);
    Request request = {ir, is_wide, count};
    memcpy(request.lanes, lanes, count * sizeof *lanes);
    return gather(&request);
}
