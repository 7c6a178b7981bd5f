/* Running the model, and reading its outputs. */
#include <math.h>
#include <string.h>

#include "nk_private.h"

const nk_port nk_input_ports[NK_INPUTS] = {{ inputs | map("port") | braced }};
const nk_port nk_output_ports[NK_OUTPUTS] = {{ outputs | map("port") | braced }};
void *nk_inputs[NK_INPUTS];

static const void *outputs[NK_OUTPUTS];
static nk_result_t result;
//% for state in states
static {{ inputs[state.input] | type_ }} state{{ state.input }}[{{ inputs[state.input].size }}];
//% endfor
//% if anomaly and anomaly.reconstructs
static {{ inputs[fed[0]] | type_ }} last_input[{{ inputs[fed[0]].size }}];
//% endif

float nk_load(const nk_port *port, const void *data, size_t index) {
    int32_t q;
    switch (port->storage) {
    case NK_F32: return ((const float *)data)[index];
    case NK_I8: q = ((const int8_t *)data)[index]; break;
    case NK_U8: q = ((const uint8_t *)data)[index]; break;
    case NK_I16: q = ((const int16_t *)data)[index]; break;
    default: q = ((const int32_t *)data)[index];
    }
    return (float)(q - port->zero_point) * port->scale;
}

static int32_t quantize(const nk_port *port, float value, float low, float high) {
    const float q = roundf(value / port->scale) + (float)port->zero_point;
    return (int32_t)(q > high ? high : q >= low ? q : low);
}

void nk_store(const nk_port *port, void *data, size_t index, float value) {
    switch (port->storage) {
    case NK_F32: ((float *)data)[index] = value; break;
    case NK_I8: ((int8_t *)data)[index] = (int8_t)quantize(port, value, -128, 127); break;
    case NK_U8: ((uint8_t *)data)[index] = (uint8_t)quantize(port, value, 0, 255); break;
    case NK_I16: ((int16_t *)data)[index] = (int16_t)quantize(port, value, -32768, 32767); break;
    default: ((int32_t *)data)[index] = quantize(port, value, -2147483648.0f, 2147483520.0f);
    }
}

float nk_output(int output, size_t index) {
    const int exists = output >= 0 && output < NK_OUTPUTS && index < nk_output_ports[output].count;
    return exists && result.runs ? nk_load(&nk_output_ports[output], outputs[output], index) : NAN;
}

const void *const *nk_outputs(void) { return outputs; }

const nk_result_t *nk_result(void) { return &result; }
//% if classes

const char *nk_class_name(int index) {
    static const char *const names[NK_CLASS_COUNT] = {{ classes.names | map("string_") | braced }};
    return index >= 0 && index < NK_CLASS_COUNT ? names[index] : "";
}

static int largest(const float *scores) {
    int best = 0;
    for (int i = 1; i < NK_CLASS_COUNT; i++)
        if (scores[i] > scores[best]) best = i;
    return best;
}
//% if keywords

/* The best class fires when its mean over the last runs is high enough. */
#define AVERAGED_RUNS {{ keywords.averaged_runs }}
#define THRESHOLD {{ how.threshold | float_ }}
#define DEAF_RUNS {{ keywords.deaf_runs }}

static float history[AVERAGED_RUNS][NK_CLASS_COUNT];
static uint32_t deaf_runs;
static int fired; /* the class that fired, for as long as it keeps its lead */

static void spot_keyword(void) {
    static const uint8_t can_fire[NK_CLASS_COUNT] = {{ keywords.can_fire | braced }};
    float means[NK_CLASS_COUNT] = {0};
    memcpy(history[result.runs % AVERAGED_RUNS], result.scores, sizeof result.scores);
    for (int run = 0; run < AVERAGED_RUNS; run++)
        for (int i = 0; i < NK_CLASS_COUNT; i++) means[i] += history[run][i] / AVERAGED_RUNS;
    const int best = largest(means);
    const int leader = means[best] > THRESHOLD ? best : -1;
    if (leader != fired) fired = -1;
    if (deaf_runs) {
        deaf_runs--;
    } else if (leader != fired && can_fire[leader]) {
        result.keyword = fired = leader;
        deaf_runs = DEAF_RUNS;
    }
}
//% endif

static void decode(void) {
    float *scores = result.scores;
//% set first = classes.count - outputs[classes.output].size
    for (int i = {{ first }}; i < NK_CLASS_COUNT; i++) scores[i] = nk_output({{ classes.output }}, (size_t)i{{ " - 1" if first }});
//% if classes.activation == "softmax"
    const float top = scores[largest(scores)];
    float sum = 0;
    for (int i = 0; i < NK_CLASS_COUNT; i++) sum += scores[i] = expf(scores[i] - top);
    for (int i = 0; i < NK_CLASS_COUNT; i++) scores[i] /= sum;
//% elif classes.activation == "sigmoid"
    for (int i = 0; i < NK_CLASS_COUNT; i++) scores[i] = 1 / (1 + expf(-scores[i]));
//% endif
//% if first
    scores[0] = 1 - scores[1];
//% endif
    result.class_index = largest(scores);
    result.score = scores[result.class_index];
//% if keywords
    spot_keyword();
//% endif
}
//% elif detects

static void decode(void) {
    result.count =
        nk_detect(&nk_model, outputs, NK_CONFIDENCE, NK_IOU, result.objects, NK_MOST_OBJECTS);
    for (int i = 0; i < result.count; i++) {
        float *box = memcpy(result.boxes[i], result.objects[i].box, sizeof result.boxes[i]);
        nk_to_picture(&box[0], &box[1]);
        nk_to_picture(&box[2], &box[3]);
    }
}
//% elif anomaly

static void decode(void) {
    const uint32_t count = nk_output_ports[{{ anomaly.output }}].count;
//% if anomaly.reconstructs
    result.score = 0;
    for (uint32_t i = 0; i < count; i++) {
        const float error = nk_output({{ anomaly.output }}, i) - nk_load(&nk_input_ports[{{ fed[0] }}], last_input, i);
        result.score += error * error / (float)count;
    }
//% else
    result.score = -INFINITY;
    for (uint32_t i = 0; i < count; i++) result.score = fmaxf(result.score, nk_output({{ anomaly.output }}, i));
//% endif
//% if anomaly.threshold is not none
    result.is_anomaly = result.score > {{ anomaly.threshold | float_ }};
//% endif
}
//% endif

int nk_init(void) {
    memset(&result, 0, sizeof result);
//% if keywords
    memset(history, 0, sizeof history);
    deaf_runs = 0;
    result.keyword = fired = -1;
//% endif
//% for state in states
    for (size_t i = 0; i < {{ inputs[state.input].size }}; i++) nk_store(&nk_input_ports[{{ state.input }}], state{{ state.input }}, i, 0);
//% endfor
    nk_reset_input();
    memset(nk_inputs, 0, sizeof nk_inputs);
    return nk_interpreter_start(nk_inputs, outputs) ? NK_OK : NK_ERROR_LOAD;
}

int nk_begin_feed(void) {
//% if keywords
    result.keyword = -1;
//% endif
    return nk_inputs[0] != NULL;
}

int nk_run(void) {
//% for state in states
    memcpy(nk_inputs[{{ state.input }}], state{{ state.input }}, sizeof state{{ state.input }});
//% endfor
//% if anomaly and anomaly.reconstructs
    memcpy(last_input, nk_inputs[{{ fed[0] }}], sizeof last_input);
//% endif
    if (!nk_interpreter_invoke()) return NK_ERROR_RUN;
    result.runs++;
//% for state in states
//% if inputs[state.input] | port == outputs[state.output] | port
    memcpy(state{{ state.input }}, outputs[{{ state.output }}], sizeof state{{ state.input }});
//% else
    for (size_t i = 0; i < {{ inputs[state.input].size }}; i++)
        nk_store(&nk_input_ports[{{ state.input }}], state{{ state.input }}, i, nk_output({{ state.output }}, i));
//% endif
//% endfor
//% if classes or detects or anomaly
    decode();
//% endif
    return 1;
}
