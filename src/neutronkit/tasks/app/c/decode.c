#include "decode.h"

#include <math.h>

typedef const void *const *outputs_t;

typedef struct {
    float origin[2], gain[2], prior[2];
} anchor_t;

/* The best candidates so far, in order. */
typedef struct {
    nk_detection *items;
    int count, capacity;
} ranking_t;

static float sigmoid(float x) { return 1.0f / (1.0f + expf(-fmaxf(x, -80.0f))); }

static float clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }

/* Reading fields */

static float stored(const nk_field *f, outputs_t outputs, int32_t row, int32_t column) {
    const void *data = outputs[f->output];
    int32_t at = f->offset + row * f->row_step + column * f->column_step;
    switch (f->type) {
    case NK_INT8: return ((const int8_t *)data)[at];
    case NK_UINT8: return ((const uint8_t *)data)[at];
    case NK_INT16: return ((const int16_t *)data)[at];
    default: return ((const float *)data)[at];
    }
}

static float real(const nk_field *f, outputs_t outputs, int32_t row, int32_t column) {
    return (stored(f, outputs, row, column) - (float)f->zero_point) * f->scale;
}

/* Whether any of `count` stored values reaches `least`. Compilers vectorize these loops. */
static int any_reaches(const nk_field *f, outputs_t outputs, int32_t row, int32_t count,
                       float least) {
    int32_t start = f->offset + row * f->row_step;
    int reaches = 0;
    if (f->column_step == 1 && f->type == NK_INT8) {
        const int8_t *values = (const int8_t *)outputs[f->output] + start;
        int8_t most = INT8_MIN;
        for (int32_t c = 0; c < count; c++) most = values[c] > most ? values[c] : most;
        return most >= least;
    }
    if (f->column_step == 1 && f->type == NK_FLOAT32) {
        const float *values = (const float *)outputs[f->output] + start;
        for (int32_t c = 0; c < count; c++) reaches |= values[c] >= least;
        return reaches;
    }
    for (int32_t c = 0; c < count; c++) reaches |= stored(f, outputs, row, c) >= least;
    return reaches;
}

/* The largest real value of `count` columns. */
static float largest(const nk_field *f, outputs_t outputs, int32_t row, int32_t first,
                     int32_t count) {
    float best = -INFINITY;
    for (int32_t c = first; c < first + count; c++) {
        float value = stored(f, outputs, row, c);
        best = value > best ? value : best;
    }
    return (best - (float)f->zero_point) * f->scale;
}

/* What to subtract from a row's logits, so that their exponentials add up to 1. */
static float log_sum(const nk_field *f, outputs_t outputs, int32_t row) {
    float peak = largest(f, outputs, row, 0, f->width), sum = 0.0f;
    for (int32_t c = 0; c < f->width; c++) sum += expf(real(f, outputs, row, c) - peak);
    return peak + logf(sum);
}

static float activate(float x, nk_activation activation, float normalizer) {
    if (activation == NK_SOFTMAX) return expf(x - normalizer);
    return activation == NK_SIGMOID ? sigmoid(x) : x;
}

/* Boxes */

static anchor_t anchor_of(const nk_level *level, int32_t row) {
    const float *first = level->anchors + 6 * (row % level->anchor_count);
    int32_t cell = row / level->anchor_count;
    anchor_t a = {{first[0], first[1]}, {first[2], first[3]}, {first[4], first[5]}};
    if (level->xs) a.origin[0] += level->xs[cell % level->columns];
    if (level->ys) a.origin[1] += level->ys[cell / level->columns];
    return a;
}

/* One of a box's four values: the mean of its distribution, if it has bins. */
static float box_value(const nk_detector *m, const nk_field *f, outputs_t outputs, int32_t row,
                       int index) {
    float peak, sum = 0.0f, weighted = 0.0f;
    if (!f->width) return 0.0f;
    if (!m->bin_count) return real(f, outputs, row, index);
    peak = largest(f, outputs, row, index * m->bin_count, m->bin_count);
    for (int bin = 0; bin < m->bin_count; bin++) {
        float power = expf(real(f, outputs, row, index * m->bin_count + bin) - peak);
        sum += power;
        weighted += power * m->bins[bin];
    }
    return weighted / sum;
}

static float angle_of(const nk_detector *m, outputs_t outputs, const nk_detection *d) {
    const nk_field *f = &m->levels[d->level].angle;
    if (!f->width) return 0.0f;
    return m->angle_scale * activate(real(f, outputs, d->row, 0), m->angle_activation, 0.0f) +
           m->angle_shift;
}

/* A rotated box is written as it is before it is turned about its centre. */
static void decode_box(const nk_detector *m, outputs_t outputs, nk_detection *d) {
    const nk_level *level = &m->levels[d->level];
    anchor_t anchor = anchor_of(level, d->row);
    float shifts[2], extents[2];
    for (int axis = 0; axis < 2; axis++) {
        int index = m->y_first ? 1 - axis : axis;
        float a = box_value(m, &level->box, outputs, d->row, index);
        float b = box_value(m, &level->box, outputs, d->row, index + 2);
        float shift = a, extent = b;
        switch (m->coding) {
        case NK_BOX_CENTRE: break;
        case NK_BOX_CORNERS: shift = (a + b) / 2, extent = b - a; break;
        case NK_BOX_DISTANCES: shift = (b - a) / 2, extent = a + b; break;
        case NK_BOX_EXPONENTIAL: extent = expf(fminf(b * m->rate[axis], 20.0f)); break;
        case NK_BOX_SIGMOID: shift = sigmoid(a), extent = sigmoid(b); break;
        case NK_BOX_SIGMOID_SQUARE: shift = sigmoid(a), extent = sigmoid(b) * sigmoid(b); break;
        case NK_BOX_TANH: shift = tanhf(a), extent = sigmoid(b); break;
        case NK_BOX_CELL: extent = 1.0f; break;
        case NK_BOX_SIGMOID_EXPONENTIAL: shift = sigmoid(a), extent = expf(fminf(b, 20.0f)); break;
        case NK_BOX_SQUARE: extent = b * b; break;
        }
        shifts[axis] = shift, extents[axis] = extent;
    }
    if (level->angle.width && m->coding == NK_BOX_DISTANCES) { /* they run along the box's axes */
        float angle = angle_of(m, outputs, d), along = shifts[0], across = shifts[1];
        shifts[0] = along * cosf(angle) - across * sinf(angle);
        shifts[1] = along * sinf(angle) + across * cosf(angle);
    }
    for (int axis = 0; axis < 2; axis++) {
        float centre = anchor.origin[axis] + anchor.gain[axis] * shifts[axis];
        d->box[axis] = centre - anchor.prior[axis] * extents[axis] / 2;
        d->box[axis + 2] = centre + anchor.prior[axis] * extents[axis] / 2;
    }
}

static void as_rotated(const nk_detector *m, outputs_t outputs, const nk_detection *d, float *r) {
    for (int axis = 0; axis < 2; axis++) {
        r[axis] = (d->box[axis] + d->box[axis + 2]) / 2;
        r[axis + 2] = fabsf(d->box[axis + 2] - d->box[axis]);
    }
    r[4] = angle_of(m, outputs, d);
}

static void make_upright(const nk_detector *m, outputs_t outputs, nk_detection *d) {
    float r[5];
    as_rotated(m, outputs, d, r);
    for (int axis = 0; axis < 2; axis++) {
        float half = (r[2 + axis] * fabsf(cosf(r[4])) + r[3 - axis] * fabsf(sinf(r[4]))) / 2;
        d->box[axis] = r[axis] - half, d->box[axis + 2] = r[axis] + half;
    }
}

/* ProbIoU: 1 less the Hellinger distance of the two boxes, taken as Gaussians. */
static float rotated_iou(const nk_detector *m, outputs_t outputs, const nk_detection *first,
                         const nk_detection *second) {
    float r[2][5], xx = 0.0f, yy = 0.0f, xy = 0.0f, areas = 1.0f, dx, dy, determinant, apart;
    for (int i = 0; i < 2; i++) {
        float along, across, c, s;
        as_rotated(m, outputs, i ? second : first, r[i]);
        along = r[i][2] * r[i][2] / 12, across = r[i][3] * r[i][3] / 12;
        c = cosf(r[i][4]), s = sinf(r[i][4]);
        xx += along * c * c + across * s * s;
        yy += along * s * s + across * c * c;
        xy += (along - across) * c * s;
        areas *= r[i][2] * r[i][3] / 12;
    }
    dx = r[0][0] - r[1][0], dy = r[0][1] - r[1][1];
    determinant = fmaxf(xx * yy - xy * xy, 1e-12f);
    apart = fmaxf((yy * dx * dx + xx * dy * dy - 2 * xy * dx * dy) / (4 * determinant), 0.0f);
    return 1.0f - sqrtf(fmaxf(1.0f - 2 * sqrtf(areas / determinant) * expf(-apart), 0.0f));
}

static int overlap(const float *a, const float *b, float iou) {
    float across = fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), 0.0f);
    float down = fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]), 0.0f);
    float areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
    return across * down > iou * (areas - across * down);
}

/* Scores */

static void rank(ranking_t *r, float score, int class_index, int level, int32_t row) {
    nk_detection d = {{0}, score, class_index, level, row};
    int at;
    if (r->count == r->capacity && score <= r->items[r->count - 1].score) return;
    if (r->count < r->capacity) r->count++;
    for (at = r->count - 1; at > 0 && r->items[at - 1].score < score; at--)
        r->items[at] = r->items[at - 1];
    r->items[at] = d;
}

/* The value that a row's objectness, or else its best class, must reach to be worth decoding. */
static float gate_of(const nk_detector *m, const nk_level *level, float confidence) {
    int has_objectness = level->objectness.width > 0;
    float least = has_objectness ? powf(confidence, 1.0f / m->powers[0]) : confidence;
    if ((has_objectness ? m->objectness_activation : m->activation) == NK_NONE) return least - 1e-6f;
    return least > 0.0f ? logf(least / fmaxf(1.0f - least, 1e-6f)) - 1e-4f : -INFINITY;
}

static int passes(const nk_detector *m, const nk_level *level, outputs_t outputs, int32_t row,
                  float gate) {
    const nk_field *f = level->objectness.width ? &level->objectness : &level->scores;
    if (level->objectness.width || m->activation != NK_SOFTMAX)
        return any_reaches(f, outputs, row, f->width, gate / f->scale + (float)f->zero_point);
    if (f->width == m->class_count) return 1;
    /* A class's probability is at most the sigmoid of its lead over the background. */
    return largest(f, outputs, row, m->first_class, m->class_count) >=
           real(f, outputs, row, m->first_class ? 0 : f->width - 1) + gate;
}

static void score_row(const nk_detector *m, int at, outputs_t outputs, int32_t row,
                      float confidence, ranking_t *ranking) {
    const nk_level *level = &m->levels[at];
    float normalizer = m->activation == NK_SOFTMAX ? log_sum(&level->scores, outputs, row) : 0.0f;
    float best = largest(&level->scores, outputs, row, m->first_class, m->class_count);
    for (int c = 0; c < m->class_count; c++) {
        float value = real(&level->scores, outputs, row, m->first_class + c), score;
        if (!m->multi_label && value < best) continue;
        score = activate(value, m->activation, normalizer);
        if (level->objectness.width) {
            float objectness = real(&level->objectness, outputs, row, 0);
            objectness = activate(objectness, m->objectness_activation, 0.0f);
            score = powf(fmaxf(objectness, 0.0f), m->powers[0]) *
                    powf(fmaxf(score, 0.0f), m->powers[1]);
        }
        if (score > confidence) {
            int label = level->label.width ? (int)lrintf(real(&level->label, outputs, row, 0)) : c;
            rank(ranking, score, label, at, row);
        }
        if (!m->multi_label) break;
    }
}

int nk_detect(const nk_detector *m, outputs_t outputs, float confidence, float iou,
              nk_detection *found, int capacity) {
    ranking_t ranking = {found, 0, capacity};
    int kept = 0, is_rotated = m->levels[0].angle.width > 0;
    if (capacity < 1) return 0;
    if (m->coding == NK_BOX_CELL) iou = 0.0f; /* cells that touch at all are one object */
    for (int at = 0; at < m->level_count; at++) {
        const nk_level *level = &m->levels[at];
        int32_t rows = level->columns * level->rows * level->anchor_count;
        float gate = gate_of(m, level, confidence);
        if (m->valid_rows.width)
            rows = (int32_t)clamp(real(&m->valid_rows, outputs, 0, 0), 0.0f, (float)rows);
        for (int32_t row = 0; row < rows; row++)
            if (passes(m, level, outputs, row, gate))
                score_row(m, at, outputs, row, confidence, &ranking);
    }
    for (int i = 0; i < ranking.count; i++) {
        int is_suppressed = 0;
        decode_box(m, outputs, &found[i]);
        for (int k = 0; m->needs_nms && k < kept && !is_suppressed; k++)
            is_suppressed = found[k].class_index == found[i].class_index &&
                            (is_rotated ? rotated_iou(m, outputs, &found[k], &found[i]) > iou
                                        : overlap(found[k].box, found[i].box, iou));
        if (!is_suppressed) found[kept++] = found[i];
    }
    for (int i = 0; is_rotated && i < kept; i++) make_upright(m, outputs, &found[i]);
    for (int i = 0; i < kept; i++)
        for (int axis = 0; axis < 2; axis++) {
            float *box = found[i].box, side = (float)(axis ? m->height : m->width);
            box[axis] = clamp(box[axis], 0.0f, side);
            box[axis + 2] = clamp(box[axis + 2], box[axis], side);
        }
    return kept;
}

void nk_rotated_box(const nk_detector *m, outputs_t outputs, const nk_detection *object,
                    float rotated[5]) {
    nk_detection d = *object;
    decode_box(m, outputs, &d);
    as_rotated(m, outputs, &d, rotated);
}

/* Key points, masks and classes */

void nk_keypoints(const nk_detector *m, outputs_t outputs, const nk_detection *object,
                  float *points) {
    const nk_level *level = &m->levels[object->level];
    anchor_t anchor = anchor_of(level, object->row);
    for (int32_t c = 0; c < level->points.width; c += m->point_values, points += 3) {
        for (int axis = 0; axis < 2; axis++) {
            float value = real(&level->points, outputs, object->row, c + axis);
            float offset = m->point_scale[axis] * value + m->point_shift[axis];
            points[axis] = anchor.origin[axis] + anchor.gain[axis] * offset;
        }
        points[2] = m->point_values < 3 ? 1.0f
                                        : activate(real(&level->points, outputs, object->row, c + 2),
                                                   m->point_activation, 0.0f);
    }
}

void nk_pose(const nk_simcc *m, outputs_t outputs, float *points) {
    for (int32_t row = 0; row < m->point_count; row++, points += 3) {
        points[2] = INFINITY;
        for (int axis = 0; axis < 2; axis++) {
            const nk_field *f = axis ? &m->y : &m->x;
            int32_t first = 0, last;
            for (int32_t c = 1; c < f->width; c++)
                if (stored(f, outputs, row, c) > stored(f, outputs, row, first)) first = c;
            /* INT8 can flatten a peak over several bins. */
            for (last = first; last + 1 < f->width; last++)
                if (stored(f, outputs, row, last + 1) < stored(f, outputs, row, first)) break;
            points[axis] = (float)((first + last) * (axis ? m->height : m->width)) /
                           (float)(2 * f->width);
            points[2] = fminf(points[2], real(f, outputs, row, first));
        }
    }
}

static float mask_logit(const nk_detector *m, outputs_t outputs, const nk_detection *object,
                        int32_t column, int32_t row) {
    const nk_field *weights = &m->levels[object->level].coefficients;
    int32_t pixel = row * m->prototype_grid[0] + column;
    float sum = 0.0f;
    for (int32_t c = 0; c < weights->width; c++)
        sum += real(weights, outputs, object->row, c) * real(&m->prototypes, outputs, pixel, c);
    return sum;
}

int nk_in_mask(const nk_detector *m, outputs_t outputs, const nk_detection *object, int x, int y) {
    const float centre[2] = {(float)x + 0.5f, (float)y + 0.5f};
    const float size[2] = {(float)m->width, (float)m->height};
    float share[2], logit = 0.0f;
    int32_t cell[2];
    if (!m->prototypes.width) return 0;
    for (int axis = 0; axis < 2; axis++) {
        float cells = (float)m->prototype_grid[axis];
        float position = clamp(centre[axis] * cells / size[axis] - 0.5f, 0.0f, cells - 1.0f);
        if (centre[axis] < object->box[axis] || centre[axis] >= object->box[axis + 2]) return 0;
        cell[axis] = (int32_t)position;
        share[axis] = position - (float)cell[axis];
    }
    for (int corner = 0; corner < 4; corner++) {
        int right = corner % 2, below = corner / 2;
        float weight = (right ? share[0] : 1.0f - share[0]) * (below ? share[1] : 1.0f - share[1]);
        if (weight > 0.0f)
            logit += weight * mask_logit(m, outputs, object, cell[0] + right, cell[1] + below);
    }
    return logit > 0.0f;
}

int nk_best_class(const nk_classifier *m, outputs_t outputs, int32_t row, float *score) {
    const nk_field *f = &m->scores;
    float best = largest(f, outputs, row, 0, f->width);
    int index = 0;
    while (index + 1 < f->width && real(f, outputs, row, index) < best) index++;
    best = activate(best, m->activation, m->activation == NK_SOFTMAX ? log_sum(f, outputs, row) : 0);
    if (f->width == 1) { /* the one value is class 1's */
        index = best > 0.5f;
        best = fmaxf(best, 1.0f - best);
    }
    if (score) *score = best;
    return index;
}
