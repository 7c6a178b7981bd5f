/* {{ how | note }}
 *
 * It resizes as the build did, with Pillow's filter, which widens so that it antialiases.
 * A picture that has the model's size already is much quicker.
 */
#include <math.h>

#include "nk_private.h"

#define INPUT {{ fed[0] }}
#define WIDTH {{ how.size[0] }}
#define HEIGHT {{ how.size[1] }}
#define CHANNELS {{ how.mean | length }}
#define PAD {{ how.pad_value }}

typedef {{ inputs[fed[0]] | type_ }} stored_t;

/* What each level of each channel becomes. */
static const stored_t levels[256 * CHANNELS] = {{ levels | braced }};

/* Along one axis, a part of the picture is stretched over a part of the input. */
typedef struct {
    int size, from, from_size, to, to_size;
} axis_t;

/* The pixels that make one pixel of the input. */
typedef struct {
    int first, end;
    float centre, per_pixel;
} taps_t;

static axis_t across, down;
//% if how.resize in ("letterbox", "crop")

/* Shrinks a frame around its centre, to the proportions of a shape. */
static void fit(int *left, int *width, int *top, int *height, int shape_width, int shape_height) {
    const double scale = fmin((double)*width / shape_width, (double)*height / shape_height);
    const int new_width = (int)fmax(1, rint(shape_width * scale));
    const int new_height = (int)fmax(1, rint(shape_height * scale));
    *left += (int)rint((*width - new_width) / 2.0);
    *top += (int)rint((*height - new_height) / 2.0);
    *width = new_width;
    *height = new_height;
}
//% endif

static axis_t whole(int size, int input_size) {
    const int margin = {{ "(int)(size * %r + 1e-6)" % ((1 - how.crop) / 2) if how.crop < 1 else 0 }};
    return (axis_t){size, margin, size - 2 * margin, 0, input_size};
}

static void place(int width, int height) {
    across = whole(width, WIDTH);
    down = whole(height, HEIGHT);
//% if how.resize == "letterbox"
    fit(&across.to, &across.to_size, &down.to, &down.to_size, across.from_size, down.from_size);
//% elif how.resize == "crop"
    fit(&across.from, &across.from_size, &down.from, &down.from_size, WIDTH, HEIGHT);
//% elif how.resize == "line"
    const int needed = (HEIGHT * across.from_size + down.from_size - 1) / down.from_size;
    if (needed < WIDTH) across.to_size = needed;
//% endif
}

void nk_reset_input(void) { place(WIDTH, HEIGHT); }

static float to_picture(const axis_t *axis, float at) {
    at = (at - (float)axis->to) * (float)axis->from_size / (float)axis->to_size + (float)axis->from;
    return fminf(fmaxf(at, 0), (float)axis->size);
}

void nk_to_picture(float *x, float *y) {
    *x = to_picture(&across, *x);
    *y = to_picture(&down, *y);
}

static taps_t taps(const axis_t *axis, int at) {
    const float step = (float)axis->from_size / (float)axis->to_size, stretch = step > 1 ? step : 1;
    const float centre = ((float)(at - axis->to) + 0.5f) * step, reach = {{ "2 * " if how.interpolation == "bicubic" }}stretch;
    const int first = (int)(centre - reach + 0.5f), end = (int)(centre + reach + 0.5f);
    return (taps_t){axis->from + (first > 0 ? first : 0),
                    axis->from + (end < axis->from_size ? end : axis->from_size),
                    (float)axis->from + centre - 0.5f, 1 / stretch};
}

static float weight(const taps_t *taps, int at) {
    const float x = fabsf((float)at - taps->centre) * taps->per_pixel;
//% if how.interpolation == "bicubic"
    return x < 1 ? (1.5f * x - 2.5f) * x * x + 1 : x < 2 ? (1 - x) * (x - 2) * (x - 2) / 2 : 0;
//% else
    return x < 1 ? 1 - x : 0;
//% endif
}

static int level(float value) { return value < 0 ? 0 : value > 255 ? 255 : (int)(value + 0.5f); }

static void read_pixel(const void *pixels, nk_pixels format, int x, int y, int rgb[3]) {
    const size_t at = (size_t)y * (size_t)across.size + (size_t)x;
    const uint8_t *bytes = pixels;
    if (format == NK_RGB565) {
        const int packed = ((const uint16_t *)pixels)[at];
        const int red = packed >> 11, green = packed >> 5 & 63, blue = packed & 31;
        rgb[0] = red << 3 | red >> 2;
        rgb[1] = green << 2 | green >> 4;
        rgb[2] = blue << 3 | blue >> 2;
    } else {
        for (size_t c = 0; c < 3; c++) rgb[c] = bytes[format == NK_GREY8 ? at : 3 * at + c];
    }
}

/* Across first, and rounded to 8 bits before it goes down. */
static void resample(const void *pixels, nk_pixels format, int x, int y, int rgb[3]) {
    const taps_t columns = taps(&across, x), rows = taps(&down, y);
    float sum[3] = {0, 0, 0}, total = 0;
    for (int row = rows.first; row < rows.end; row++) {
        float row_sum[3] = {0, 0, 0}, row_total = 0;
        for (int column = columns.first; column < columns.end; column++) {
            const float share = weight(&columns, column);
            read_pixel(pixels, format, column, row, rgb);
            for (int c = 0; c < 3; c++) row_sum[c] += share * (float)rgb[c];
            row_total += share;
        }
        const float share = weight(&rows, row);
        for (int c = 0; c < 3; c++) sum[c] += share * (float)level(row_sum[c] / row_total);
        total += share;
    }
    for (int c = 0; c < 3; c++) rgb[c] = level(sum[c] / total);
}

static int covers(const axis_t *axis, int at) {
    return at >= axis->to && at < axis->to + axis->to_size;
}

int nk_feed(const void *pixels, int width, int height, nk_pixels format) {
    if (!nk_begin_feed()) return NK_ERROR_RUN;
    if (!pixels || width < 1 || height < 1) return NK_ERROR_ARGUMENT;
    place(width, height);
    const int keeps_size = across.from_size == across.to_size && down.from_size == down.to_size;
    stored_t *input = nk_inputs[INPUT];
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            int rgb[3] = {PAD, PAD, PAD};
            if (covers(&across, x) && covers(&down, y)) {
                if (keeps_size)
                    read_pixel(pixels, format, x - across.to + across.from, y - down.to + down.from, rgb);
                else
                    resample(pixels, format, x, y, rgb);
            }
            for (int c = 0; c < CHANNELS; c++) {
//% if how.color == "grey"
                const int value = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16;
//% else
                const int value = rgb[{{ "2 - " if how.color == "bgr" }}c];
//% endif
                input[{{ "(c * HEIGHT + y) * WIDTH + x" if how.layout == "nchw" else "(y * WIDTH + x) * CHANNELS + c" }}] = levels[value * CHANNELS + c];
            }
        }
    }
    return nk_run();
}
