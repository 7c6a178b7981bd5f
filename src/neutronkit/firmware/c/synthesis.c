#define OUTPUT {{ sound_output }}

/* The samples that are ready, and after them those that later frames will add to. */
static float sound[FRAMES * HOP + SPAN];
static uint32_t played;

static int16_t next_sample(void) {
    const float sample = played < FRAMES * HOP ? roundf(sound[played++] / GAIN) : 0;
    return (int16_t)fminf(fmaxf(sample, -32768), 32767);
}

static void synthesize(void) {
    played = 0;
    memmove(sound, sound + FRAMES * HOP, SPAN * sizeof *sound);
    memset(sound + SPAN, 0, FRAMES * HOP * sizeof *sound);
//% if how.features == "waveform"
    for (size_t t = 0; t < FRAMES; t++)
        for (size_t i = 0; i < SPAN; i++) sound[t * HOP + i] += nk_output(OUTPUT, position(t, i));
//% else
    for (size_t t = 0; t < FRAMES; t++) {
        /* The Hartley transform, re - im, is real and is its own inverse. */
        for (size_t i = 0; i < BINS; i++) {
//% if masks
            const float mask = nk_output(OUTPUT, position(t, i));
            const float re = mask * spectra[t][i].re, im = mask * spectra[t][i].im;
//% else
            const float re = nk_output(OUTPUT, position(t, 2 * i));
            const float im = nk_output(OUTPUT, position(t, 2 * i + 1));
//% endif
            const size_t mirror = (FFT - i) % FFT;
            frame[mirror] = re + im;
            frame[i] = mirror == i ? re : re - im;
        }
        fft(spectrum, frame, FFT, 1);
        for (size_t i = 0; i < SPAN; i++)
            sound[t * HOP + i] += synthesis_taper[i] * (spectrum[i].re - spectrum[i].im) / FFT;
    }
//% endif
}
