#include "base/device.h"

#include "base/compiler.h"

const char *device_name(Device device) {
    static const char *const names[] = {
        "cpu",     "meta",    "cuda:0",  "cuda:1",  "cuda:2",  "cuda:3",
        "cuda:4",  "cuda:5",  "cuda:6",  "cuda:7",  "cuda:8",  "cuda:9",
        "cuda:10", "cuda:11", "cuda:12", "cuda:13", "cuda:14", "cuda:15",
    };
    _Static_assert(COUNT_OF(names) == DEVICE_COUNT, "every device needs a name");
    return names[device];
}
