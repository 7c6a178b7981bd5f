/* The model's answers to two made-up signals. None of your data is in this folder. */
#include <math.h>

#include "nk_private.h"

#define RUNS {{ test.runs }}
#define CHECKS {{ test.checks | length }}

static const uint32_t seeds[2] = {{ test.seeds | braced }};

/* The elements that tell the two apart best. An NPU rounds otherwise, so there is some slack. */
static const struct {
    int output;
    size_t index;
    float expected[2], slack;
} checks[CHECKS] = {
//% for check in test.checks
    { {{- check.output }}, {{ check.index }}, {{ check.expected | braced }}, {{ check.slack | float_ -}} },
//% endfor
};

/* A sawtooth and noise. The seed sets the pitch, the amount of each, and the level around which they lie. */
static int16_t signal(uint32_t seed, uint32_t i) {
    const uint32_t mix = seed * 2654435761u;
    const int32_t saw = (int32_t)(i * ((mix >> 19) + 1) & 0xFFFF) - 32768;
    const int32_t noise = (int32_t)((i + seed) * (i + 1) * 2654435761u >> 16) - 32768;
    const int32_t level = (int32_t)(mix >> 12 & 7) * 8192 - 28672;
    return (int16_t)((saw * (int32_t)(mix >> 4 & 7) + noise * (int32_t)(mix >> 8 & 3) + level * 6) / 16);
}

static int run(uint32_t seed) {
    int status = nk_init();
    for (uint32_t at = 0; status >= 0 && nk_result()->runs < RUNS;) {
//% if feed == "sound"
        const int16_t sample = signal(seed, at++);
        status = nk_feed(&sample, {{ "NULL, " if denoises }}1);
//% else
//% for input, (centre, reach) in test.ranges.items()
        for (size_t i = 0; i < nk_input_ports[{{ input }}].count; i++) {
            const float value = {{ centre | float_ }} + {{ (reach / 32768) | float_ }} * signal(seed, at++);
            nk_store(&nk_input_ports[{{ input }}], nk_inputs[{{ input }}], i, value);
        }
//% endfor
        status = nk_run();
//% endif
    }
    return status < 0 ? status : NK_OK;
}

int nk_self_test(void) {
    int status = NK_OK;
    for (int which = 0; which < 2 && status == NK_OK; which++) {
        status = run(seeds[which]);
        for (int i = 0; i < CHECKS && status == NK_OK; i++) {
            const float error = nk_output(checks[i].output, checks[i].index) - checks[i].expected[which];
            if (!(fabsf(error) <= checks[i].slack)) status = NK_ERROR_ANSWER;
        }
    }
    const int restarted = nk_init();
    return status == NK_OK ? restarted : status;
}
