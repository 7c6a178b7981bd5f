/* {{ how | note }} */
#include "nk_private.h"

#define INPUT {{ fed[0] }}
#define LENGTH {{ how.length }}
#define HOP {{ how.hop }}

typedef {{ inputs[fed[0]] | type_ }} stored_t;

static stored_t ring[LENGTH][NK_CHANNELS];
static uint32_t oldest, missing;

void nk_reset_input(void) { missing = LENGTH; }

int nk_feed(const float *readings, size_t count) {
    int runs = 0;
    if (!nk_begin_feed()) return NK_ERROR_RUN;
    while (count--) {
        for (size_t c = 0; c < NK_CHANNELS; c++)
            nk_store(&nk_input_ports[INPUT], ring[oldest], c, *readings++);
        oldest = (oldest + 1) % LENGTH;
        if (--missing) continue;
        missing = HOP;
        stored_t *input = nk_inputs[INPUT];
        for (size_t t = 0; t < LENGTH; t++)
            for (size_t c = 0; c < NK_CHANNELS; c++)
                input[{{ "c * LENGTH + t" if how.channels_first else "t * NK_CHANNELS + c" }}] = ring[(oldest + t) % LENGTH][c];
        if (nk_run() < 0) return NK_ERROR_RUN;
        runs++;
    }
    return runs;
}
