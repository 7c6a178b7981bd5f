/* {{ how | note }} */
#include <math.h>
#include <string.h>

#include "nk_private.h"

#define INPUT {{ fed[0] }}
#define SPAN {{ how.span }} /* samples in a frame */
#define HOP {{ how.hop }}
#define PAD {{ how.pad }} /* samples of silence before the first */
#define GAIN ({{ how.gain | float_ }} / 32768)
#define VALUES {{ values }} /* that `analyse` gives for a frame */
#define WIDTH {{ how.width }} /* and what `finish` makes of them */
#define FRAMES {{ how.frames }} /* in the model's input */
#define STRIDE {{ how.stride }} /* frames from one run to the next */

typedef {{ inputs[fed[0]] | type_ }} stored_t;

static int16_t samples[1 + SPAN]; /* a frame, after the sample before it */
static uint32_t filled;
//% if sees_all_frames
static float ring[FRAMES][VALUES], peaks[FRAMES];
//% elif how.frames > 1
static stored_t ring[FRAMES][WIDTH];
//% endif
static uint32_t oldest, missing;

/* Where value i of frame t lies in the model's input. */
static size_t position(size_t t, size_t i) {
//% if how.complex
    return t * {{ steps.t }} + i / 2 * {{ steps.f }} + i % 2 * {{ steps.c }};
//% else
    return t * {{ steps.t }} + i * {{ steps.f }};
//% endif
}

//% if how.features == "microfrontend"
//% include "microfrontend.c"
//% elif how.features == "waveform"
static void analyse(float *values) {
    for (size_t i = 0; i < SPAN; i++) values[i] = GAIN * samples[1 + i];
}
//% else
//% include "spectrum.c"
//% endif
//% if how.log_scale

static float logarithm(float x) {
    return {{ how.log_scale | float_ }} * logf(fmaxf(x + {{ how.offset | float_ }}, {{ how.floor | float_ }}));
}
//% endif

//% if sees_all_frames
/* `gain` undoes the peak of all the frames, and `top` is their largest value after the logarithm. */
static void finish(const float *analysed, float gain, float top, stored_t *to, size_t t) {
    static float values[VALUES];
    for (size_t i = 0; i < VALUES; i++) {
        values[i] = {{ "logarithm" if how.log_scale }}(gain * analysed[i]);
//% if how.top_db
        values[i] = fmaxf(values[i], top - {{ how.top_db | float_ }});
//% endif
//% if how.normalize == "loudest"
        values[i] -= top;
//% endif
    }
//% if not how.top_db and how.normalize != "loudest"
    (void)top;
//% endif
//% else
static void finish(float *values, stored_t *to) {
//% if how.log_scale
    for (size_t i = 0; i < VALUES; i++) values[i] = logarithm(values[i]);
//% endif
//% endif
    for (size_t i = 0; i < WIDTH; i++) {
//% if how.features == "mfcc"
        float value = 0;
        for (size_t band = 0; band < VALUES; band++) value += cosines[i * VALUES + band] * values[band];
//% else
        float value = values[i];
//% endif
//% if how.mean or how.std != 1
        value = (value - {{ how.mean | float_ }}) / {{ how.std | float_ }};
//% endif
//% if how.min is not none
        value = fmaxf(value, {{ how.min | float_ }});
//% endif
//% if how.max is not none
        value = fminf(value, {{ how.max | float_ }});
//% endif
//% if sees_all_frames
        nk_store(&nk_input_ports[INPUT], to, position(t, i), value);
//% else
        nk_store(&nk_input_ports[INPUT], to, {{ "i" if how.frames > 1 else "position(0, i)" }}, value);
//% endif
    }
}

//% if sees_all_frames
static void add_frame(void) {
    int16_t peak = 0;
    for (size_t i = 1; i <= SPAN; i++) peak = samples[i] > peak ? samples[i] : peak;
    peaks[oldest] = GAIN * peak;
    analyse(ring[oldest]);
}

static void fill_input(void) {
    float peak = 0, top = -INFINITY, gain = 1;
    for (size_t t = 0; t < FRAMES; t++) {
        peak = peaks[t] > peak ? peaks[t] : peak;
        for (size_t i = 0; i < VALUES; i++) top = ring[t][i] > top ? ring[t][i] : top;
    }
//% if how.normalize == "peak"
    if (peak > 0) gain = 1 / {{ "(peak * peak)" if how.power == 2 else "peak" }};
//% endif
    top = {{ "logarithm" if how.log_scale }}(gain * top);
    for (size_t t = 0; t < FRAMES; t++)
        finish(ring[(oldest + t) % FRAMES], gain, top, nk_inputs[INPUT], t);
}
//% else
static void add_frame(void) {
    static float values[VALUES];
    analyse(values);
    finish(values, {{ "ring[oldest]" if how.frames > 1 else "nk_inputs[INPUT]" }});
}
//% if how.frames > 1

static void fill_input(void) {
    stored_t *input = nk_inputs[INPUT];
    for (size_t t = 0; t < FRAMES; t++)
        for (size_t i = 0; i < WIDTH; i++) input[position(t, i)] = ring[(oldest + t) % FRAMES][i];
}
//% endif
//% endif
//% if denoises

//% include "synthesis.c"
//% endif

void nk_reset_input(void) {
    memset(samples, 0, sizeof samples);
    filled = PAD;
    oldest = 0;
    missing = FRAMES;
//% if how.features == "microfrontend"
    memset(noise, 0, sizeof noise);
//% endif
//% if denoises
    memset(sound, 0, sizeof sound);
    played = FRAMES * HOP;
//% endif
}

int nk_feed(const int16_t *new_samples, {{ "int16_t *cleaned, " if denoises }}size_t count) {
    int runs = 0;
    if (!nk_begin_feed()) return NK_ERROR_RUN;
    for (size_t i = 0; i < count; i++) {
        samples[++filled] = new_samples[i];
//% if denoises
        const int16_t next = next_sample();
        if (cleaned) cleaned[i] = next;
//% endif
        if (filled < SPAN) continue;
        add_frame();
        filled -= HOP;
        memmove(samples, samples + HOP, (1 + filled) * sizeof *samples);
        oldest = (oldest + 1) % FRAMES;
        if (--missing) continue;
        missing = STRIDE;
//% if sees_all_frames or how.frames > 1
        fill_input();
//% endif
        if (nk_run() < 0) return NK_ERROR_RUN;
//% if denoises
        synthesize();
//% endif
        runs++;
    }
    return runs;
}
