/* {{ title }}
 *
 * Call nk_init once, nk_feed whenever there is new data, and then read nk_result.
 * Nothing is allocated. Call these functions from one thread, and never from an interrupt.
 */
#ifndef NK_FIRMWARE_H
#define NK_FIRMWARE_H

#include <stddef.h>
#include <stdint.h>
//% if head

#include "nk_head.h"
//% endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    NK_OK = 0,
    NK_ERROR_LOAD = -1, /* TFLite Micro refused the model, and its log says why */
    NK_ERROR_RUN = -2,  /* the model failed, or nk_init has not succeeded */
    NK_ERROR_ARGUMENT = -3,
    NK_ERROR_ANSWER = -4 /* the self-test got a wrong answer */
};

//% if classes
#define NK_CLASS_COUNT {{ classes.count }}

//% elif detects
#ifndef NK_MOST_OBJECTS /* before suppression, too */
#define NK_MOST_OBJECTS {{ most_objects }}
#endif
#ifndef NK_CONFIDENCE
#define NK_CONFIDENCE {{ thresholds.confidence | float_ }}
#endif
#ifndef NK_IOU
#define NK_IOU {{ thresholds.iou | float_ }}
#endif

//% endif
typedef struct {
    uint32_t runs; /* since nk_init. The other members are about the last */
//% if classes
    int class_index;
    float score;
    float scores[NK_CLASS_COUNT];
//% if keywords
    int keyword; /* the class that fired during the last nk_feed, or -1 */
//% endif
//% elif detects
    int count;
    nk_detection objects[NK_MOST_OBJECTS]; /* the best first, in the pixels of the model's input */
    float boxes[NK_MOST_OBJECTS][4];       /* their x1, y1, x2, y2 in the pixels of your picture */
//% elif anomaly
    float score;
//% if anomaly.threshold is not none
    int is_anomaly; /* the score is above {{ "%g" | format(anomaly.threshold) }} */
//% endif
//% endif
} nk_result_t;

/* Loads the model, and forgets all that was fed. Returns NK_OK or an error. */
int nk_init(void);

//% if feed == "sound"
#define NK_SAMPLE_RATE {{ how.rate }}

/* Takes any amount of mono sound. The model runs for every {{ how.stride * how.hop }} samples, once it has {{ how.samples - how.pad }}.
//% if denoises
 * `cleaned` gets as many samples, NK_DELAY later. It may be `samples`, or NULL.
 * Returns how often the model ran, or an error. */
#define NK_DELAY {{ delay }}
int nk_feed(const int16_t *samples, int16_t *cleaned, size_t count);
//% else
 * Returns how often it ran, or an error. */
int nk_feed(const int16_t *samples, size_t count);
//% endif
//% elif feed == "picture"
typedef enum { NK_RGB888, NK_RGB565, NK_GREY8 } nk_pixels;

/* Runs the model on a picture whose rows have no gaps. Returns 1, or an error. */
int nk_feed(const void *pixels, int width, int height, nk_pixels format);

/* Moves a point from the model's input to the last picture. */
void nk_to_picture(float *x, float *y);
//% elif feed == "readings"
#define NK_CHANNELS {{ channels }}

/* Takes any number of readings, each with NK_CHANNELS values in the units of the data set.
 * The model runs for every {{ how.hop }}, once it has {{ how.length }}. Returns how often it ran, or an error. */
int nk_feed(const float *readings, size_t count);
//% else
/* Runs the model on real values, in the order of its tensors. Returns 1, or an error.
//% for at in fed
 *   values{{ at }}: {{ inputs[at] | port_note }}
//% endfor
 */
int nk_feed({% for at in fed %}const float *values{{ at }}{{ ", " if not loop.last }}{% endfor %});
//% endif

const nk_result_t *nk_result(void);
//% if classes

const char *nk_class_name(int index);
//% endif

/* An element of the last run's outputs, as a real value.
//% for tensor in outputs
 *   {{ loop.index0 }}: {{ tensor | port_note }}
//% endfor
 */
float nk_output(int output, size_t index);

/* The outputs as they are stored{{ ", for the functions of nk_decode.h" if head }}. */
const void *const *nk_outputs(void);

/* Runs the model on made-up data, and compares its answers with those that the build got.
 * Returns NK_OK or an error, and leaves everything as nk_init does. */
int nk_self_test(void);

/* After nk_init: what TFLite Micro uses of the arena. */
size_t nk_arena_used(void);

#ifdef __cplusplus
}
#endif

#endif
