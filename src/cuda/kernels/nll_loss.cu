/* Picks or places the score of each sample's class. VARIANT is the NllLossTask. */
#include "cuda/kernels/nll_loss_parameters.h"

#include "cuda/kernels/teams.cuh"

struct Samples {
    const NllLossJob &job;
    const FaultSite &fault;

    struct Summary {
        double loss, weight;
    };

    static Summary none() {
        return {};
    }
    static Summary merge(Summary a, Summary b) {
        return {a.loss + b.loss, a.weight + b.weight};
    }

    /* A label out of range is reported, and then treated as ignored. */
    bool counts(int64_t label) const {
        if (label == job.ignore_index)
            return false;
        if (label >= 0 && label < job.classes)
            return true;
        report_fault(fault, label, job.classes);
        return false;
    }

    T weight_of(int64_t label) const {
        return job.weights ? ((const T *)job.weights)[label] : 1;
    }

    int64_t offset_of(int64_t sample, int64_t label) const {
        const int64_t position = job.inner > 1 ? split_index(&sample, job.inner) : 0;
        return (sample * job.classes + label) * job.inner + position;
    }

    T weight(int64_t sample) const {
        const int64_t label = job.labels[sample];
        return counts(label) ? weight_of(label) : 0;
    }

    T loss(int64_t sample) const {
        const int64_t label = job.labels[sample];
        const T weight = counts(label) ? weight_of(label) : 0;
        return weight == 0 ? 0 : 0 - weight * ((const T *)job.in)[offset_of(sample, label)];
    }

    void place(int64_t sample, T divisor) const {
        const int64_t label = job.labels[sample];
        const T value = ((const T *)job.in)[job.adds_up ? 0 : sample];
        if (counts(label) && weight_of(label) != 0)
            ((T *)job.out)[offset_of(sample, label)] = -weight_of(label) * (value / divisor);
    }

    Summary summarize(const Team &team) const {
        Summary totals = {};
        if (VARIANT == NLL_PICK && job.adds_up)
            totals.loss = team.sum([&](int64_t sample) { return loss(sample); });
        if (job.averages)
            totals.weight = team.sum([&](int64_t sample) { return weight(sample); });
        return totals;
    }

    void finish(const Team &team, Summary totals) const {
        const double divisor = job.averages ? totals.weight : 1;
        if (VARIANT == NLL_PLACE)
            team.for_each([&](int64_t sample, int64_t) { place(sample, divisor); });
        else if (VARIANT == NLL_PICK && !job.adds_up)
            team.for_each([&](int64_t sample, int64_t) { ((T *)job.out)[sample] = loss(sample); });
        else if (team.leads())
            *(T *)job.out = VARIANT == NLL_WEIGH ? divisor : totals.loss / divisor;
    }
};

DIM_KERNEL(NllLossParameters) {
    summarize_slices(p.teams, Samples{p.job, p.fault});
}
