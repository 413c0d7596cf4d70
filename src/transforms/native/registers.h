/* Where each value is while the code is emitted, in one pass.
 *
 * A value is in a vector register, in its *home* in memory, or both. The home of a constant is in
 * the pool. That of a load is its buffer, if nothing writes there before its last use. Any other
 * value gets one in the frame when it loses its register, which happens to the value whose next use
 * is furthest off. Homes outlast calls and segments, and registers do not. */
#pragma once

#include "transforms/native/ir.h"
#include "transforms/native/x86.h"

/* What the general registers hold throughout a segment. */
enum { FRAME = RBX, POOL = RBP, JOB = R14 };

/* The job of a segment's step. */
typedef struct {
    const char *pool;
    char *frame;
    char *buffers[];
} SegmentJob;

/* Room around a base register. Small values go down from the top of what one byte of displacement
 * reaches, and large ones go up, so that most have a short encoding. */
#define AREA_MIDDLE 128
typedef struct {
    int32_t begin, end;
} Area;

/* In the frame, for call_loop. */
#define LOOP_VECTORS AREA_MIDDLE

typedef struct {
    int32_t next_use;      /* 0 if there is none */
    int32_t later_uses[3]; /* the next of each operand after this instruction */
    int32_t home;          /* a displacement in the frame or the pool */
    int8_t number;         /* of its register, or -1 */
    bool has_home, stays_in_buffer;
} Location;

#define POINTER_REGISTERS 8

typedef struct {
    const Ir *ir;
    Code code;
    Value now; /* the instruction that is being emitted */
    Location *locations;
    Value holders[32];
    uint32_t all, vacant, locked; /* a bit for each register. The last are the operands of `now` */
    Area frame, pool;
    Value free_homes[5]; /* by size, a list of dead values that is linked by next_use */

    /* The segment's own. The job has a pointer for each use. */
    Use *uses;
    int use_count;
    int32_t *use_of_buffer; /* valid if that use agrees */
    int32_t pointed_to[POINTER_REGISTERS];
    int next_pointer;
    bool touches_frame;
} Registers;

/* Finds every value's uses. An instruction with no effect and no next use is then dead. */
bool registers_open(Registers *registers, const Ir *ir);
void registers_close(Registers *registers);

/* Memory in a buffer. Reaching another may take the register that points to it. */
Operand reach_buffer(Registers *registers, const Instruction *access, int nbytes, UseKind kind);
/* Gives the value a home if it has none. */
Operand home_of(Registers *registers, Value value);

/* These get operands of the current instruction, by their index. An operand in memory comes last.
 */
int operand_register(Registers *registers, int index);
/* Whether the operand is best left in memory, for an instruction that reads `nbytes` of it. */
bool is_memory_operand(const Registers *registers, int index, int nbytes, bool can_broadcast);
Operand operand_anywhere(Registers *registers, int index, int nbytes, bool can_broadcast);
/* Copies a value to a register, which does not become its own. */
void copy_value(Registers *registers, int number, Value value);

/* A register for the current instruction's value, which may be that of an operand that dies. */
int result_register(Registers *registers);
/* The same for an instruction that overwrites an operand. It holds that, and no other. */
int result_register_from(Registers *registers, int index);
/* A register that is the current instruction's until it is finished. */
int scratch_register(Registers *registers);
void assign_register(Registers *registers, Value value, int number);

/* Sends home every value that is needed after the current instruction. */
void save_registers(Registers *registers);
/* After a call, or between segments. */
void forget_registers(Registers *registers);
void finish_instruction(Registers *registers);
