/* Takes samples of T, or with VARIANT spreads them. A thread has one place, in all channels. */
#include "kernels/grid_sample.h"

#define BLOCK 1
#define NAME(name) name
#include "kernels/grid_sample_template.h"

KERNEL(GridSampleJob) {
    FOR_EACH_ITEM (item, p.batch * p.places) {
        int64_t image = item;
        const int64_t place = split_index(&image, p.places);
        Taps taps;
        find_taps(&p, item, 1, &taps);
        for (int64_t channel = 0; channel < p.channels; channel++) {
            T *plane = (T *)p.images + image * p.batch_stride + channel * p.channel_stride;
            T *sample = (T *)p.samples + (image * p.channels + channel) * p.places + place;
            T sum = 0;
            for (int tap = 0; tap < taps.count; tap++) {
                const int64_t offset = taps.offsets[tap][0];
                if (!VARIANT)
                    sum += taps.weights[tap][0] * (offset >= 0 ? plane[offset] : 0);
                else if (offset >= 0)
                    atomicAdd(plane + offset, taps.weights[tap][0] * *sample);
            }
            if (!VARIANT)
                *sample = sum;
        }
    }
}
