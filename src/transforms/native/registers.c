#include "transforms/native/registers.h"

#include <stdlib.h>
#include <string.h>

#include "transforms/native/cells.h"

/* A value in memory that is needed again within this many instructions is worth a register. */
#define SOON 48

static const int8_t pointer_registers[POINTER_REGISTERS] = {RCX, RDX, RSI, RDI, R8, R9, R10, R11};

/* Backward, so a value's first use is seen last. Until a load is reached, `home` is its last use.
 */
static void find_uses(Registers *registers, int32_t *next_writes) {
    const Ir *ir = registers->ir;
    Location *locations = registers->locations;
    for (Value at = ir->at.count - 1; at > 0; at--) {
        const Instruction *in = &ir->instructions[at];
        Location *own = &locations[at];
        own->number = -1;
        if (in->op < OP_STORE && !own->next_use)
            continue;
        if (in->op == OP_LOAD || in->op == OP_LOAD_SPLAT)
            own->stays_in_buffer = !next_writes[in->buffer] || own->home <= next_writes[in->buffer];
        if (in->op == OP_STORE || in->op == OP_STORE_BYTES)
            next_writes[in->buffer] = at;
        const Step *step = in->op == OP_YIELD ? &ir->tape->steps[in->number] : NULL;
        for (int u = 0; step && u < step->use_count; u++)
            if (is_write(&step->uses[u]))
                next_writes[step->uses[u].buffer] = at;
        for (int i = 0; i < 3; i++)
            own->later_uses[i] = locations[in->args[i]].next_use;
        for (int i = 0; i < 3 && in->args[i]; i++) {
            Location *operand = &locations[in->args[i]];
            operand->home = operand->next_use ? operand->home : at;
            operand->next_use = at;
        }
    }
}

bool registers_open(Registers *registers, const Ir *ir) {
    const bool has_avx512 = ir->vector_bytes == MAX_VECTOR_BYTES;
    const size_t buffers = ir->tape->buffer_count + 1;
    *registers = (Registers){ir, .code.has_avx512 = has_avx512, .all = has_avx512 ? ~0u : 0xFFFF,
                             .frame = {AREA_MIDDLE, LOOP_VECTORS + 4 * MAX_VECTOR_BYTES},
                             .pool = {AREA_MIDDLE, AREA_MIDDLE}};
    if (!(registers->locations = calloc(ir->at.count, sizeof(Location))) ||
        !(registers->uses = malloc(buffers * sizeof(Use))) ||
        !(registers->use_of_buffer = calloc(buffers, sizeof(int32_t))))
        return false;
    find_uses(registers, registers->use_of_buffer); /* for which any numbers are a valid start */
    registers->vacant = registers->all;
    forget_registers(registers);
    return true;
}

void registers_close(Registers *registers) {
    free(registers->code.bytes);
    free(registers->locations);
    free(registers->uses);
    free(registers->use_of_buffer);
}

/* Memory. */

static int note_access(Registers *registers, const Instruction *access, int nbytes, UseKind kind) {
    int32_t *index = &registers->use_of_buffer[access->buffer];
    if (*index >= registers->use_count || registers->uses[*index].buffer != access->buffer) {
        *index = registers->use_count++;
        registers->uses[*index] =
            (Use){kind, .buffer = access->buffer, .begin = access->offset,
                  .field = offsetof(SegmentJob, buffers) + *index * sizeof(char *)};
    }
    Use *use = &registers->uses[*index];
    use->kind = use->kind == kind ? kind : USE_UPDATE;
    use->begin = smaller(use->begin, access->offset);
    use->end = larger(use->end, access->offset + nbytes);
    return use->field;
}

Operand reach_buffer(Registers *registers, const Instruction *access, int nbytes, UseKind kind) {
    const int field = note_access(registers, access, nbytes, kind);
    int i = 0;
    while (i < POINTER_REGISTERS && registers->pointed_to[i] != access->buffer)
        i++;
    if (i == POINTER_REGISTERS) {
        i = registers->next_pointer++ % POINTER_REGISTERS;
        registers->pointed_to[i] = access->buffer;
        x86_general(&registers->code, 0x8B, true, pointer_registers[i], in_memory(JOB, field, 8));
    }
    return in_memory(pointer_registers[i], access->offset, nbytes);
}

static int32_t take_room(Area *area, int nbytes) {
    if (nbytes <= 16)
        return area->begin = (area->begin - nbytes) & -nbytes;
    area->end = (parts_in(area->end, nbytes) + 1) * nbytes;
    return area->end - nbytes;
}

static Value *free_homes_for(Registers *registers, int nbytes) {
    return &registers->free_homes[__builtin_ctz(nbytes) - 2];
}

static Operand loaded_memory(Registers *registers, const Instruction *load) {
    const bool broadcasts = load->op == OP_LOAD_SPLAT;
    Operand memory = reach_buffer(
        registers, load, broadcasts ? lane_bytes(load->is_wide) : value_bytes(load), USE_READ);
    memory.broadcasts = broadcasts;
    return memory;
}

Operand home_of(Registers *registers, Value value) {
    const Instruction *source = &registers->ir->instructions[value];
    Location *location = &registers->locations[value];
    const int nbytes = value_bytes(source), base = source->op == OP_CONSTANT ? POOL : FRAME;
    if (location->stays_in_buffer || (value == registers->now && source->op <= OP_LOAD_SPLAT))
        return loaded_memory(registers, source);
    registers->touches_frame |= base == FRAME;
    if (location->has_home)
        return in_memory(base, location->home, nbytes);
    location->has_home = true;
    if (base == POOL)
        return in_memory(POOL, location->home = take_room(&registers->pool, nbytes), nbytes);
    Value *dead = free_homes_for(registers, nbytes);
    location->home =
        *dead ? registers->locations[*dead].home : take_room(&registers->frame, nbytes);
    *dead = registers->locations[*dead].next_use;
    x86_store(&registers->code, in_memory(FRAME, location->home, nbytes), location->number);
    return in_memory(FRAME, location->home, nbytes);
}

static void save(Registers *registers, Value value) {
    const Location *location = &registers->locations[value];
    if (!location->has_home && !location->stays_in_buffer)
        home_of(registers, value);
}

void copy_value(Registers *registers, int number, Value value) {
    const Instruction *source = &registers->ir->instructions[value];
    const int own = registers->locations[value].number, nbytes = value_bytes(source);
    if (own == number)
        return;
    const Operand from = own >= 0 ? in_register(own) : home_of(registers, value);
    if (from.broadcasts)
        x86_broadcast(&registers->code, nbytes, number, from, source->is_wide);
    else
        x86_load(&registers->code, number, from, nbytes);
}

/* Registers. */

static void vacate(Registers *registers, Value value) {
    Location *location = &registers->locations[value];
    if (location->number >= 0)
        registers->vacant |= 1u << location->number;
    location->number = -1;
}

void assign_register(Registers *registers, Value value, int number) {
    registers->holders[number] = value;
    registers->locations[value].number = number;
    registers->vacant &= ~(1u << number);
}

/* The lowest, since those have the shortest encodings. */
int scratch_register(Registers *registers) {
    if (!(registers->vacant & ~registers->locked)) {
        Value furthest = 0;
        for (uint32_t left = registers->all & ~registers->locked; left; left &= left - 1) {
            const Value holder = registers->holders[__builtin_ctz(left)];
            if (registers->locations[holder].next_use > registers->locations[furthest].next_use)
                furthest = holder;
        }
        save(registers, furthest);
        vacate(registers, furthest);
    }
    const int number = __builtin_ctz(registers->vacant & ~registers->locked);
    registers->locked |= 1u << number;
    return number;
}

static Value operand(const Registers *registers, int index) {
    return registers->ir->instructions[registers->now].args[index];
}

static bool dies(const Registers *registers, int index) {
    return !registers->locations[registers->now].later_uses[index];
}

int operand_register(Registers *registers, int index) {
    const Value value = operand(registers, index);
    if (registers->locations[value].number < 0) {
        const int number = scratch_register(registers);
        copy_value(registers, number, value);
        assign_register(registers, value, number);
    }
    registers->locked |= 1u << registers->locations[value].number;
    return registers->locations[value].number;
}

bool is_memory_operand(const Registers *registers, int index, int nbytes, bool can_broadcast) {
    const Value value = operand(registers, index);
    const Location *location = &registers->locations[value];
    const Instruction *source = &registers->ir->instructions[value];
    if (location->number >= 0 || nbytes > value_bytes(source))
        return false;
    if (location->stays_in_buffer && source->op == OP_LOAD_SPLAT &&
        !(can_broadcast && registers->code.has_avx512 && nbytes >= 16))
        return false;
    return dies(registers, index) || !registers->vacant ||
           registers->locations[registers->now].later_uses[index] > registers->now + SOON;
}

Operand operand_anywhere(Registers *registers, int index, int nbytes, bool can_broadcast) {
    if (!is_memory_operand(registers, index, nbytes, can_broadcast))
        return in_register(operand_register(registers, index));
    Operand memory = home_of(registers, operand(registers, index));
    memory.nbytes = memory.broadcasts ? memory.nbytes : nbytes;
    return memory;
}

int result_register(Registers *registers) {
    for (int i = 0; i < 3 && operand(registers, i); i++) {
        const int number = registers->locations[operand(registers, i)].number;
        if (number >= 0 && dies(registers, i)) {
            registers->locked &= ~(1u << number);
            vacate(registers, operand(registers, i));
        }
    }
    const int number = scratch_register(registers);
    assign_register(registers, registers->now, number);
    return number;
}

int result_register_from(Registers *registers, int index) {
    const Value value = operand(registers, index);
    int number = registers->locations[value].number;
    if (number < 0 || !dies(registers, index))
        copy_value(registers, number = scratch_register(registers), value);
    registers->locked |= 1u << number;
    /* An operand that dies here stays where it is until the instruction is finished. */
    assign_register(registers, registers->now, number);
    return number;
}

void save_registers(Registers *registers) {
    for (uint32_t left = registers->all & ~registers->vacant; left; left &= left - 1) {
        const Value holder = registers->holders[__builtin_ctz(left)];
        bool is_needed = true;
        for (int i = 0; i < 3; i++)
            is_needed &= !(holder == operand(registers, i) && dies(registers, i));
        if (is_needed)
            save(registers, holder);
    }
}

void forget_registers(Registers *registers) {
    for (uint32_t left = registers->all & ~registers->vacant; left; left &= left - 1)
        vacate(registers, registers->holders[__builtin_ctz(left)]);
    memset(registers->pointed_to, -1, sizeof registers->pointed_to);
    registers->next_pointer = 0;
}

static void bury(Registers *registers, Value value) {
    const Instruction *source = &registers->ir->instructions[value];
    Location *location = &registers->locations[value];
    if (location->number >= 0 && registers->holders[location->number] == value)
        vacate(registers, value);
    if (location->has_home && source->op != OP_CONSTANT) {
        Value *dead = free_homes_for(registers, value_bytes(source));
        location->next_use = *dead, location->has_home = false;
        *dead = value;
    }
}

void finish_instruction(Registers *registers) {
    const int32_t *later_uses = registers->locations[registers->now].later_uses;
    for (int i = 0; i < 3 && operand(registers, i); i++) {
        if (later_uses[i])
            registers->locations[operand(registers, i)].next_use = later_uses[i];
        else
            bury(registers, operand(registers, i));
    }
    registers->locked = 0;
}
