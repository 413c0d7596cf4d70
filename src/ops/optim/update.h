/* One optimizer step on one parameter, in two stages, so that a step on many parameters can meet
 * every failure before it changes any of them. Nothing here records. */
#pragma once

#include "variable/variable.h"

#include "kernels/update.h"

/* It owns and locks its Variables until update_release. */
typedef struct {
    UpdateJob job;
    Variable *arrays[UPDATE_ARRAYS + UPDATE_NUMBERS]; /* and after them the job's numbers */
    Variable *stand_ins[UPDATE_ARRAYS]; /* for arrays that the kernel cannot use as they lie */
    bool has_stand_ins;
} Update;

static inline void update_init(Update *update, const UpdateRule *rule,
                               const UpdateOptions *options) {
    update->job.rule = rule;
    update->job.options = *options;
    for (int i = 0; i < UPDATE_ARRAYS; i++)
        update->arrays[i] = update->stand_ins[i] = NULL;
    for (int i = 0; i < UPDATE_NUMBERS; i++)
        update->arrays[UPDATE_ARRAYS + i] = NULL;
    update->job.number_count = 0;
    update->job.is_first = update->has_stand_ins = false;
}

/* These check a Variable and add it to the update, the parameter first. They run no Python code. */
bool update_set_parameter(Update *update, Variable *parameter);
bool update_set_array(Update *update, int index, Variable *array, const char *name);
bool update_add_number(Update *update, Variable *number, const char *name);

/* Checks for overlap, and obtains the memory and the kernel that updates_apply needs. Changes no
 * value. */
bool update_prepare(Update *update);

/* Applies them in order. Fails only if a device does, or if a finalizer has shared the bytes again
 * since update_prepare and memory is out. Then those from *applied on are as they were. */
bool updates_apply(Update *all, Py_ssize_t count, Py_ssize_t *applied);

void update_release(Update *update);

/* The value as a float64 on the CPU. A Mode knows it by the token, if that is not 0. */
Variable *option_as_variable(double value, int32_t token);
