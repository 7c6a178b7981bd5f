/* Decoding a model's outputs in C99, with no allocation and no state.
 *
 *     #include "model.h"
 *
 *     const void *outputs[NK_OUTPUT_COUNT];  // each output tensor's data, in the model's order
 *     static nk_detection found[256];
 *     int count = nk_detect(&nk_model, outputs, 0.25f, 0.45f, found, 256);
 *
 * Coordinates are in the pixels of the model's input.
 */
#ifndef NK_DECODE_H
#define NK_DECODE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { NK_FLOAT32, NK_INT8, NK_UINT8, NK_INT16 } nk_type;
typedef enum { NK_NONE, NK_SIGMOID, NK_SOFTMAX } nk_activation;
typedef enum {
    NK_BOX_CENTRE,
    NK_BOX_CORNERS,
    NK_BOX_DISTANCES,
    NK_BOX_EXPONENTIAL,
    NK_BOX_SIGMOID,
    NK_BOX_SIGMOID_SQUARE,
    NK_BOX_TANH,
    NK_BOX_CELL,
    NK_BOX_SIGMOID_EXPONENTIAL,
    NK_BOX_SQUARE
} nk_box_coding;

/* Some columns of a table that lies in an output. Positions count elements. */
typedef struct {
    int output;
    nk_type type;
    float scale;
    int32_t zero_point;
    int32_t offset, width, row_step, column_step;
} nk_field;

#define NK_NO_FIELD {0, NK_FLOAT32, 1.0f, 0, 0, 0, 0, 0}

/* One feature map. Its fields have a row for each anchor of each cell. */
typedef struct {
    int32_t columns, rows, anchor_count;
    const float *xs, *ys; /* what each column and row of cells adds to the origins, or NULL */
    const float *anchors; /* origin, gain and prior of the first cell's anchors, each as x, y */
    nk_field box, scores, objectness, points, coefficients, label, angle;
} nk_level;

typedef struct {
    int32_t width, height;
    const nk_level *levels;
    int level_count;
    nk_box_coding coding;
    float rate[2];
    int y_first;
    const float *bins;
    int bin_count;
    nk_activation activation, objectness_activation;
    float powers[2];
    int first_class, class_count;
    int point_values;
    float point_scale[2], point_shift[2];
    nk_activation point_activation;
    nk_field prototypes;
    int32_t prototype_grid[2];
    nk_field valid_rows;
    int needs_nms, multi_label;
    nk_activation angle_activation;
    float angle_scale, angle_shift;
} nk_detector;

/* One subject's key points. Each field has a row for each point, and a column for each bin. */
typedef struct {
    int32_t width, height, point_count;
    nk_field x, y;
} nk_simcc;

typedef struct {
    nk_field scores;
    int32_t rows; /* 1, or the pixels of a segmentation */
    nk_activation activation;
} nk_classifier;

typedef struct {
    float box[4]; /* x1, y1, x2, y2; of a rotated box, the upright one around it */
    float score;
    int class_index;
    int level;
    int32_t row;
} nk_detection;

/* Fills `found`, the best first, and returns how many. The array also holds the candidates
 * before suppression: of more than `capacity`, only the best are considered. */
int nk_detect(const nk_detector *model, const void *const *outputs, float confidence, float iou,
              nk_detection *found, int capacity);

/* Writes the object's centre x and y, its width and height, and its angle in radians from the x
 * axis towards y. */
void nk_rotated_box(const nk_detector *model, const void *const *outputs,
                    const nk_detection *object, float rotated[5]);

/* Writes x, y and a score for each of the object's NK_POINT_COUNT key points. */
void nk_keypoints(const nk_detector *model, const void *const *outputs, const nk_detection *object,
                  float *points);

/* The same for a model that gives one subject's key points by SimCC, as RTMPose does. */
void nk_pose(const nk_simcc *model, const void *const *outputs, float *points);

/* Whether the pixel in that column and row belongs to the object's mask. */
int nk_in_mask(const nk_detector *model, const void *const *outputs, const nk_detection *object,
               int x, int y);

/* The best class of a row, which is 0 for a classifier and a pixel's number for a segmentation.
 * `score` may be NULL. */
int nk_best_class(const nk_classifier *model, const void *const *outputs, int32_t row,
                  float *score);

#ifdef __cplusplus
}
#endif

#endif
