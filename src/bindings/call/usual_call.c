#include "bindings/call/usual_call.h"

void *run_with_number_operands(const OpDefinition *definition, Call *call, unsigned numbers) {
    Operands held;
    operands_init(&held);
    for (; numbers; numbers &= numbers - 1) {
        Argument *arg = &call->args[__builtin_ctz(numbers)];
        if (!(arg->tensor = operands_hold(&held, variable_from_number(arg->number))))
            break;
    }
    void *result = numbers ? NULL : definition->call(call);
    operands_release(&held);
    return result;
}
