#define FFT {{ how.fft }}
#define BINS (FFT / 2 + 1)
#define LARGEST_RADIX {{ largest_radix }}

typedef struct {
    float re, im;
} complex_t;

{{ tables }}

static float frame[FFT];
static complex_t spectrum[FFT];
//% if masks
static complex_t spectra[FRAMES][BINS]; /* for the model's mask */
//% endif

/* The Fourier transform of `size` real values that lie `step` apart. */
static void fft(complex_t *out, const float *in, uint32_t size, uint32_t step) {
    static complex_t terms[LARGEST_RADIX];
    uint32_t radix = 2;
    while (size % radix) radix++;
    const uint32_t part = size / radix;
    for (uint32_t q = 0; q < radix; q++) {
        if (part > 1)
            fft(out + q * part, in + q * step, part, step * radix);
        else
            out[q] = (complex_t){in[q * step], 0};
    }
    for (uint32_t k = 0; k <= part / 2; k++) { /* the other half is this one's mirror image */
        for (uint32_t q = 0; q < radix; q++) terms[q] = out[q * part + k];
        for (uint32_t at = k; at < size; at += part) {
            complex_t sum = terms[0];
            for (uint32_t q = 1; q < radix; q++) {
                const float *turn = &twiddles[2 * (at * q * step % FFT)];
                sum.re += terms[q].re * turn[0] - terms[q].im * turn[1];
                sum.im += terms[q].re * turn[1] + terms[q].im * turn[0];
            }
            out[at] = sum;
            if (k) out[size - at] = (complex_t){sum.re, -sum.im};
        }
    }
}

static void analyse(float *values) {
//% if how.remove_dc
    int32_t total = 0;
    for (size_t i = 1; i <= SPAN; i++) total += samples[i];
    const float centre = (float)total / SPAN;
//% endif
//% if how.preemphasis
    float before = GAIN * {{ "(samples[1] - centre)" if how.remove_dc else "samples[0]" }};
//% endif
//% if how.energy
    values[VALUES - 1] = 0;
//% endif
    memset(frame, 0, sizeof frame);
    for (size_t i = 0; i < SPAN; i++) {
        const float sample = GAIN * {{ "(samples[1 + i] - centre)" if how.remove_dc else "samples[1 + i]" }};
//% if how.preemphasis
        frame[i] = taper[i] * (sample - {{ how.preemphasis | float_ }} * before);
        before = sample;
//% else
        frame[i] = taper[i] * sample;
//% endif
//% if how.energy
        values[VALUES - 1] += sample * sample;
//% endif
    }
    fft(spectrum, frame, FFT, 1);
//% if masks
    memcpy(spectra[oldest], spectrum, sizeof spectra[0]);
//% endif
//% if how.complex
    memcpy(values, spectrum, BINS * sizeof *spectrum);
//% else
    float *bins = {{ "values" if how.features == "stft" else "frame" }};
    for (size_t i = 0; i < BINS; i++)
        bins[i] = {{ "sqrtf(" if how.power == 1 }}spectrum[i].re * spectrum[i].re + spectrum[i].im * spectrum[i].im{{ ")" if how.power == 1 }};
//% if how.features != "stft"
    const float *weight = weights;
    for (size_t band = 0; band < {{ how.bands }}; band++) {
        values[band] = 0;
        for (size_t i = first_bins[band]; i < end_bins[band]; i++) values[band] += *weight++ * bins[i];
    }
//% endif
//% endif
}
