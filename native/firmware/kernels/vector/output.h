// From sums to 8-bit outputs. Kernels compute in int8: uint8 data has its top bit flipped on the
// way in and on the way out.

inline int bias_of(Element element) { return element == Element::kUint8 ? 128 : 0; }

class ByteOutput {
 public:
  template <class Body>
  ByteOutput(const Body& job, int32_t zero_point) {
    // A job with a wider output builds one too, and its limits may be anything.
    const int16_t low = job.output_min, high = job.output_max, bias = bias_of(job.output.element);
    zero_point_ = Words{} + static_cast<int16_t>(static_cast<int16_t>(zero_point) - bias);
    low_ = splat_byte(low - bias);
    high_ = splat_byte(high - bias);
    flip_ = splat_byte(bias);
    least_ = Octets(splat_byte(low));
    span_ = Octets(splat_byte(high - low));
  }

  Bytes limit(Bytes values) const { return min(max(values, low_), high_) ^ flip_; }

  Bytes operator()(Ints a, Ints b, Ints c, Ints d) const {
    return limit(narrow(a, b, c, d, zero_point_));
  }

  // The same, if the lower limit is the zero point.
  Bytes rectified(Ints a, Ints b, Ints c, Ints d) const {
    return Bytes(min(narrow_unsigned(a, b, c, d), span_) + least_);
  }

 private:
  Words zero_point_;
  Bytes low_, high_, flip_;
  Octets least_, span_;
};

// What ByteOutput needs to know of a job that may use its output's whole range.
struct Unclamped {
  View output;
  int32_t output_min = bias_of(output.element) - 128, output_max = output_min + 255;
};

// Stores f(i) for `count` elements, where f gives kLanes of them from index i on. It may be asked
// for up to kBytes more.
template <class F>
void store_narrowed(uint8_t* to, ptrdiff_t count, const ByteOutput& output, const F& f) {
  for (ptrdiff_t i = 0; i < count; i += kBytes) {
    const Ints first = f(i);
    const Bytes bytes = count - i <= kLanes
                            ? output(first, first, first, first)
                            : output(first, f(i + kLanes), f(i + 2 * kLanes), f(i + 3 * kLanes));
    store_first(to + i, bytes, count - i);
  }
}

// Staged inputs are what `dot` wants: int8 plus kInputOffset.
struct Staging {
  int flip, zero_point;

  template <class Body>
  explicit Staging(const Body& job)
      : flip(bias_of(job.input.element) ^ kInputOffset),
        zero_point(job.input_zero_point - bias_of(job.input.element) + kInputOffset) {}
};

// Ways to compute Rounding::kDouble. Each one is slower than the last, and covers more.
enum class Scaling {
  kRectified,  // factors below a half, and a ReLU
  kFraction,   // factors below a half
  kAny,
};

// What is worked out once for a block of channels.
struct Channels {
  Ints start[kBlockRegisters];  // the bias, and what the input's zero point adds to the sums
  Scale scale[kBlockRegisters];
  Scaling scaling;

  template <class Body>
  void prepare(const Body& job, WeightBlock block, int32_t depth) {
    const int32_t zero_point = Staging(job).zero_point;
    const Ints all_zero_points = splat(depth * job.weight_zero_point);
    scaling = job.output_min == job.output_zero_point ? Scaling::kRectified : Scaling::kFraction;
    unroll<kBlockRegisters>([&](auto i) {
      const auto row = [&](int index) { return load_vector<Ints>(block.row(index) + i * kBytes); };
      const Ints weight_sum = subtract(row(WeightBlock::kWeightSum), all_zero_points);
      start[i] = subtract(row(WeightBlock::kBias), multiply(weight_sum, splat(zero_point)));
      const Ints multiplier = row(WeightBlock::kMultiplier);
      Ints shift = min(max(row(WeightBlock::kShift), splat(-31)), splat(31));
      shift = multiplier == 0 ? splat(-1) : shift;
      scale[i] = make_scale(multiplier, shift);
      if (any_negative(~shift)) scaling = Scaling::kAny;
    });
  }
};

// Stores the scaled sums of kPixels by kBlocks. The last block has `last_count` channels.
template <Scaling kScaling, int kPixels, int kBlocks>
NEUTRONKIT_INLINE void store_tile(const Ints (&sums)[kPixels * kBlocks * kBlockRegisters],
                                  const ByteOutput& output, uint8_t* const* pixels,
                                  ptrdiff_t offset, int last_count) {
  constexpr int kCount = kPixels * kBlocks * kBlockRegisters;
  Bytes bytes[ceil_div(kCount, 4)];
  unroll<ceil_div(kCount, 4)>([&](auto group) {
    constexpr int kFirst = 4 * group, kLast = kCount - 1;
    const Ints a = sums[kFirst], b = sums[kFirst + (kFirst < kLast)];
    const Ints c = sums[kFirst + 2 * (kFirst + 1 < kLast)],
               d = sums[kFirst + 3 * (kFirst + 2 < kLast)];
    bytes[group] =
        now(kScaling == Scaling::kRectified ? output.rectified(a, b, c, d) : output(a, b, c, d));
  });
  unroll<kPixels>([&](auto row) {
    uint8_t* const to = pixels[row] + offset;
    if constexpr (kBlocks == kParts) {
      store_first(to, bytes[row], kBytes - kBlockChannels + last_count);
    } else {
      unroll<kBlocks>([&](auto block) {
        constexpr int kIndex = row * kBlocks + block;
        const Part values = part<kIndex % kParts>(bytes[kIndex / kParts]);
        if (block + 1 < kBlocks) return store_vector(to + block * kBlockChannels, values);
        store_part(to + block * kBlockChannels, values, last_count);
      });
    }
  });
}

// Scales the sums first. Each step is taken for all of them before the next, so that the core
// finds independent work. Only the first kUsed registers of each pixel hold channels.
template <Scaling kScaling, int kPixels, int kBlocks, int kUsed = kBlocks* kBlockRegisters>
NEUTRONKIT_INLINE void write_tile(Ints (&sums)[kPixels * kBlocks * kBlockRegisters],
                                  const Channels* channels, const ByteOutput& output,
                                  uint8_t* const* pixels, ptrdiff_t offset, int last_count) {
  constexpr int kWidth = kBlocks * kBlockRegisters;
  unroll<kUsed>([&](auto column) {
    const Scale& scale = channels[column / kBlockRegisters].scale[column % kBlockRegisters];
    unroll<kPixels>([&](auto row) {
      Ints& sum = sums[row * kWidth + column];
      if constexpr (kScaling == Scaling::kRectified) sum = now(rescale_positive(sum, scale));
      if constexpr (kScaling == Scaling::kFraction) sum = now(rescale_fraction(sum, scale));
      if constexpr (kScaling == Scaling::kAny) sum = now(rescale(sum, scale));
    });
  });
  store_tile<kScaling, kPixels, kBlocks>(sums, output, pixels, offset, last_count);
}
