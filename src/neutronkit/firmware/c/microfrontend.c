/* The arithmetic of TFLite Micro's microfrontend, bit for bit: a model learns its rounding. */
#define FFT {{ how.fft }}
#define CORRECTION {{ correction }} /* the bits that the FFT drops, less those that the filters add */

typedef struct {
    int16_t re, im;
} complex_t;

{{ tables }}

static int16_t frame[FFT];
static complex_t spectrum[FFT / 2 + 1];
static uint32_t noise[VALUES];

static int bit_length(uint32_t x) {
    int bits = 0;
    for (; x; x >>= 1) bits++;
    return bits;
}

static complex_t pair(int32_t re, int32_t im) { return (complex_t){(int16_t)re, (int16_t)im}; }
static complex_t plus(complex_t a, complex_t b) { return pair(a.re + b.re, a.im + b.im); }
static complex_t minus(complex_t a, complex_t b) { return pair(a.re - b.re, a.im - b.im); }

/* By a complex fraction of 15 bits. */
static complex_t times(complex_t z, int32_t re, int32_t im) {
    return pair((z.re * re - z.im * im + 16384) >> 15, (z.re * im + z.im * re + 16384) >> 15);
}

static complex_t turned(complex_t z, uint32_t turn) {
    return times(z, twiddles[2 * turn], twiddles[2 * turn + 1]);
}

/* Of `size` pairs that lie `step` values apart. Each stage divides by its radix. */
static void complex_fft(complex_t *out, const int16_t *in, uint32_t size, uint32_t step) {
    const uint32_t radix = size % 4 ? 2 : 4, part = size / radix;
    for (uint32_t q = 0; q < radix; q++) {
        if (part > 1)
            complex_fft(out + q * part, in + q * step, part, step * radix);
        else
            out[q] = pair(in[q * step], in[q * step + 1]);
    }
    for (uint32_t k = 0; k < part; k++, out++) {
        complex_t z[4] = { {0, 0} };
        for (uint32_t q = 0; q < radix; q++) {
            z[q] = times(out[q * part], radix == 4 ? 8191 : 16383, 0);
            if (q) z[q] = turned(z[q], q * k * step);
        }
        const complex_t even = plus(z[0], z[2]), odd = plus(z[1], z[3]);
        out[0] = plus(even, odd);
        out[size / 2] = minus(even, odd);
        if (radix == 4) {
            const complex_t a = minus(z[0], z[2]), b = minus(z[1], z[3]);
            out[part] = pair(a.re + b.im, a.im - b.re);
            out[3 * part] = pair(a.re - b.im, a.im + b.re);
        }
    }
}

/* Bin 0 is not right, and no filter reads it. */
static void real_fft(void) {
    complex_fft(spectrum, frame, FFT / 2, 2);
    spectrum[FFT / 2] = spectrum[0];
    for (uint32_t k = 0; k <= FFT / 4; k++) {
        complex_t *const mirror = &spectrum[FFT / 2 - k];
        const complex_t low = times(spectrum[k], 16383, 0);
        const complex_t high = times(pair(mirror->re, -mirror->im), 16383, 0);
        const complex_t even = plus(low, high), odd = turned(minus(low, high), k + FFT / 4);
        spectrum[k] = pair((even.re + odd.re) >> 1, (even.im + odd.im) >> 1);
        *mirror = pair((even.re - odd.re) >> 1, (odd.im - even.im) >> 1);
    }
}

static uint32_t rounded_root(uint64_t x) {
    uint64_t root = (uint32_t)sqrtf((float)x);
    while (root * root > x) root--;
    while (root * root + root < x) root++;
    return x >> 32 == 0 && root > 65535 ? 65535 : (uint32_t)root;
}

static uint32_t without_noise(uint32_t signal, size_t band) {
    const uint32_t raised = signal << 10, rate = band % 2 ? {{ noise_rates[1] }} : {{ noise_rates[0] }};
    noise[band] = (uint32_t)(((uint64_t)raised * rate + (uint64_t)noise[band] * (16384 - rate)) >> 14);
    const uint32_t rest = raised > noise[band] ? (raised - noise[band]) >> 10 : 0;
    const uint32_t least = (uint32_t)((uint64_t)signal * {{ least_signal }} >> 14);
    return rest > least ? rest : least;
}
//% if how.pcan

static uint32_t with_gain_control(uint32_t signal, uint32_t its_noise) {
    const int octave = bit_length(its_noise);
    const int32_t fraction = (int32_t)((uint64_t)its_noise << 11 >> octave & 1023);
    const int16_t *parabola = &gains[3 * octave];
    const int32_t slope = (parabola[2] * fraction >> 5) + parabola[1] * 32;
    const uint32_t gain = (uint32_t)(parabola[0] + ((slope * fraction + 16384) >> 15));
    const uint32_t ratio = (uint32_t)((uint64_t)signal * gain >> (9 - CORRECTION));
    return ratio < 8192 ? ratio * ratio >> 20 : (ratio >> 6) - 64;
}
//% endif

/* 64 ln x, and 0 for 0. */
static uint32_t fixed_log(uint32_t x) {
    const int whole = bit_length(x | 1) - 1;
    const int32_t fraction = (int32_t)((uint64_t)x << 16 >> whole & 0xFFFF);
    const int32_t low = log_errors[fraction >> 9], high = log_errors[(fraction >> 9) + 1];
    const int32_t binary = whole * 65536 + fraction + low + ((high - low) * (fraction & 511) >> 16);
    return ((uint32_t)(((int64_t)binary * 45426 + 32768) >> 16) * 64 + 32768) >> 16;
}

static void analyse(float *values) {
    int16_t peak = 0;
    for (size_t i = 0; i < SPAN; i++) {
//% if how.gain == 1
        const int32_t sample = samples[1 + i];
//% else
        const int32_t sample = (int32_t)fminf(fmaxf(rintf(32768 * GAIN * samples[1 + i]), -32768), 32767);
//% endif
        frame[i] = (int16_t)(sample * taper[i] >> 12);
        const int16_t size = (int16_t)(frame[i] < 0 ? -frame[i] : frame[i]);
        peak = size > peak ? size : peak;
    }
    const int shift = 15 - bit_length((uint32_t)peak);
    for (size_t i = 0; i < SPAN; i++) frame[i] = (int16_t)(frame[i] * (1 << shift));
    real_fft();
    const int16_t *weight = weights;
    for (size_t band = 0; band < VALUES; band++) {
        uint64_t sum = 0;
        for (size_t i = first_bins[band]; i < end_bins[band]; i++) {
            const complex_t z = spectrum[i];
            sum += (uint64_t)*weight++ * ((uint32_t)(z.re * z.re) + (uint32_t)(z.im * z.im));
        }
        uint32_t signal = without_noise(rounded_root(sum) >> shift, band);
//% if how.pcan
        signal = with_gain_control(signal, noise[band]);
//% endif
        values[band] = (float)fixed_log(signal << CORRECTION);
    }
}
