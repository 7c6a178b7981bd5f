// Depthwise with the same dot product as Conv. Four input rows are interleaved, so that a lane
// holds one channel's four rows in one column. A 3x3 window is then three steps, and the same
// staged rows serve the window below it too.

constexpr int kDepthwiseWindows = 256;
constexpr int kDepthwiseBytes = 24 << 10;
constexpr int kDepthwiseSteps = 256;
constexpr int kSliceChannels = 192;
constexpr int kTileOutputs = 8 / kBlockRegisters;
constexpr int kLastTileOutputs = std::max(kTileOutputs / 2, 2);

// One step of one block, as `dot` takes it.
struct Taps {
  Weights weights[kBlockRegisters], zero_points;
};

struct DepthwiseBatch {
  int windows;
  int steps;
  bool paired;  // whether each window has two outputs, one above the other
  const uint8_t* starts[kDepthwiseWindows + kListSlack];
  uint8_t* outputs[2 * kDepthwiseWindows + kListSlack];
  ptrdiff_t step_offsets[kDepthwiseSteps];  // from the start of a window
  int32_t zero_points[kDepthwiseSteps];     // the weights', in the rows that the kernel has
  Bytes padding;                            // stands in for the rows outside the input
  Taps taps[kDepthwiseSteps];
  uint8_t doubled[(WeightBlock::kFirstStep + kDepthwiseSteps) * kStepBytes];
  uint8_t staged[kStageBytes];
};
static_assert(sizeof(DepthwiseBatch) <= kVectorWorkspaceBytes);

inline Weights as_weights(Ints lanes) { return load_weights(reinterpret_cast<uint8_t*>(&lanes)); }

// Unpacks one block's weights for all of a batch's tiles. The lower window's are a row down.
template <int kRows, bool kAsymmetric>
NEUTRONKIT_INLINE void prepare_taps(DepthwiseBatch& batch, int steps, WeightBlock weights) {
  for (int step = 0; step < steps; ++step) {
    unroll<kRows>([&](auto row) {
      const Ints down = splat(8 * row);
      Taps& taps = batch.taps[step * kRows + row];
      unroll<kBlockRegisters>([&](auto j) {
        const Ints lanes = load_vector<Ints>(weights.step(step) + j * kBytes);
        taps.weights[j] = as_weights(shift_left(lanes, down));
      });
      if (kAsymmetric)
        taps.zero_points = as_weights(shift_left(splat(batch.zero_points[step]), down));
    });
  }
}

// The first kUsed registers of one block of channels, of kOutputs pixels. kSteps is 0 if only the
// batch knows their number.
template <int kSteps, int kRows, bool kAsymmetric, Scaling kScaling, int kOutputs, int kUsed>
NEUTRONKIT_INLINE void depthwise_tile(const DepthwiseBatch& batch, int window,
                                      const Channels& channels, const ByteOutput& output,
                                      ptrdiff_t first, int count) {
  constexpr int kCount = kOutputs * kBlockRegisters;
  Ints sums[kCount], excess[kCount] = {};
  unroll<kCount>([&](auto i) { sums[i] = channels.start[i % kBlockRegisters]; });
  const auto add_step = [&](int step) {
    const ptrdiff_t offset = first * kStepDepth + batch.step_offsets[step];
    unroll<kUsed>([&](auto j) {
      unroll<kOutputs>([&](auto pixel) {
        const Inputs inputs =
            load_inputs(batch.starts[window + pixel / kRows] + offset + j * kBytes);
        const Taps& taps = batch.taps[step * kRows + pixel % kRows];
        const int i = pixel * kBlockRegisters + j;
        sums[i] = dot(sums[i], inputs, taps.weights[j]);
        if (kAsymmetric) excess[i] = dot(excess[i], inputs, taps.zero_points);
      });
    });
  };
  unroll<kSteps>(add_step);
  for (int step = 0; kSteps == 0 && step < batch.steps; ++step) add_step(step);
  unroll<kCount>([&](auto i) { sums[i] = subtract(sums[i], excess[i]); });
  write_tile<kScaling, kOutputs, 1, kUsed>(sums, &channels, output, batch.outputs + kRows * window,
                                           first, count);
}

// Computes `count` channels of each window in a batch.
template <int kSteps, int kRows, bool kAsymmetric>
__attribute__((flatten, noinline)) void depthwise_batch(const Depthwise& job, DepthwiseBatch& batch,
                                                        WeightBlock weights, int count) {
  const ByteOutput output(job, job.output_zero_point);
  for (int first = 0; first < count; first += kBlockChannels) {
    Channels channels;
    channels.prepare(job, weights, job.kernel_height * job.kernel_width);
    prepare_taps<kRows, kAsymmetric>(batch, kSteps != 0 ? kSteps : batch.steps, weights);
    const int in_block = std::min(count - first, kBlockChannels);
    const auto tiles = [&](auto scaling) {
      int window = 0;
      // Whole tiles are worth their code only for the common scalings.
      if constexpr (kTileOutputs > kLastTileOutputs && scaling != Scaling::kAny) {
        const auto whole_tiles = [&](auto used) {
          for (; (batch.windows - window) * kRows > kLastTileOutputs;
               window += kTileOutputs / kRows) {
            depthwise_tile<kSteps, kRows, kAsymmetric, decltype(scaling)::value, kTileOutputs,
                           used>(batch, window, channels, output, first, in_block);
          }
        };
        if constexpr (kHalfBlock < kBlockRegisters) {
          if (in_block <= kHalfBlock * kLanes)
            whole_tiles(std::integral_constant<int, kHalfBlock>{});
        }
        whole_tiles(std::integral_constant<int, kBlockRegisters>{});
      }
      for (; window < batch.windows; window += kLastTileOutputs / kRows) {
        depthwise_tile<kSteps, kRows, kAsymmetric, scaling, kLastTileOutputs, kBlockRegisters>(
            batch, window, channels, output, first, in_block);
      }
    };
    switch (channels.scaling) {
      case Scaling::kRectified:
        tiles(std::integral_constant<Scaling, Scaling::kRectified>{});
        break;
      case Scaling::kFraction: tiles(std::integral_constant<Scaling, Scaling::kFraction>{}); break;
      case Scaling::kAny: tiles(std::integral_constant<Scaling, Scaling::kAny>{}); break;
    }
    weights.data += WeightBlock::bytes(batch.steps);
  }
}

inline int64_t columns_for(const Depthwise& job, int outputs) {
  return (outputs - 1) * job.stride_x + (job.kernel_width - 1) * job.dilation_x + 1;
}

// Computes the channels from `first` to `first + count` of a job.
class DepthwiseSlice {
 public:
  DepthwiseSlice(const Depthwise& job, const Context& context, int first, int count)
      : job_(job),
        batch_(*reinterpret_cast<DepthwiseBatch*>(context.workspace)),
        input_(context[job.input]),
        output_(context[job.output]),
        weights_{context[job.weights].at(0, 0) +
                 first / kBlockChannels * WeightBlock::bytes(steps_of(job))},
        first_(first),
        count_(count),
        pitch_(count * kStepDepth),
        bands_(ceil_div(job.kernel_height, kStepDepth)) {}

  void run() {
    const int height = output_.shape[1];
    const int room = kDepthwiseBytes / (pitch_ * bands_) - static_cast<int>(columns_for(job_, 1));
    const int widest = (room / job_.stride_x + 1) / kTileOutputs * kTileOutputs;
    const int width =
        std::min(std::clamp(widest, kTileOutputs, kDepthwiseWindows), output_.shape[2]);
    const ptrdiff_t band_bytes = round_up<ptrdiff_t>(columns_for(job_, width) * pitch_, kBytes);
    prepare(band_bytes);

    uint8_t* staged = batch_.staged;
    for (int n = 0; n < output_.shape[0]; ++n) {
      for (int y = 0; y < height; y += 1 + batch_.paired) {
        // An odd last row shares its pair with the row above, which is thus computed twice.
        if (batch_.paired && y == height - 1) --y;
        for (int x = 0; x < output_.shape[2]; x += width) {
          const int count = std::min(width, output_.shape[2] - x);
          list(staged, n, y, x, count);
          for (int band = 0; band < bands_; ++band, staged += band_bytes) {
            stage_band(staged, n, y, band, x, count);
          }
          if (batch_.windows + width > kDepthwiseWindows ||
              staged - batch_.staged + bands_ * band_bytes > kDepthwiseBytes) {
            run_batch();
            staged = batch_.staged;
          }
        }
      }
    }
    if (batch_.windows != 0) run_batch();
  }

 private:
  void prepare(ptrdiff_t band_bytes) {
    const int height = output_.shape[1];
    batch_.windows = 0;
    batch_.steps = bands_ * job_.kernel_width;
    batch_.paired = job_.kernel_height == 3 && job_.kernel_width == 3 && job_.stride_y == 1 &&
                    job_.dilation_y == 1 && (height % 2 == 0 || height > 3);
    batch_.padding = splat_byte(job_.input_zero_point);
    for (int band = 0, step = 0; band < bands_; ++band) {
      const int unused_rows = std::max((band + 1) * kStepDepth - job_.kernel_height, 0);
      for (int kx = 0; kx < job_.kernel_width; ++kx, ++step) {
        batch_.step_offsets[step] = band * band_bytes + ptrdiff_t{kx} * job_.dilation_x * pitch_;
        batch_.zero_points[step] =
            (0x01010101u >> 8 * unused_rows) * (job_.weight_zero_point & 0xFF);
      }
    }
    // Eight channels fill half a block, so two neighbouring pixels pass as one.
    if (count_ == 8 && output_.strides[2] == 8 && job_.stride_x == 1 && output_.shape[2] % 2 == 0) {
      for (int row = 0; row < WeightBlock::kFirstStep + batch_.steps; ++row) {
        for (int half : {0, 32})
          std::memcpy(batch_.doubled + row * kStepBytes + half, weights_.row(row), 32);
      }
      weights_.data = batch_.doubled;
      pixels_per_window_ = 2;
    }
  }

  void list(uint8_t* staged, int n, int y, int x, int pixels) {
    const int count = pixels >> (pixels_per_window_ - 1);
    const int at = std::exchange(batch_.windows, batch_.windows + count);
    const ptrdiff_t step = ptrdiff_t{output_.strides[2]} * pixels_per_window_;
    list_pixels(batch_.starts + at, staged, ptrdiff_t{pitch_} * job_.stride_x * pixels_per_window_,
                count);
    uint8_t* const upper = output_.at(n, y, x, first_);
    if (!batch_.paired) return list_pixels(batch_.outputs + at, upper, step, count);
    uint8_t* const lower = output_.at(n, y + 1, x, first_);
    for (int i = 0; i < count; ++i) {
      batch_.outputs[2 * (at + i)] = upper + i * step;
      batch_.outputs[2 * (at + i) + 1] = lower + i * step;
    }
  }

  // Stages four rows of the windows of `outputs` pixels. It may write 4 * kBytes beyond them.
  __attribute__((flatten)) void stage_band(uint8_t* to, int n, int y, int band, int x,
                                           int outputs) const {
    const int left = x * job_.stride_x - job_.pad_left;
    const int right = left + static_cast<int>(columns_for(job_, outputs));
    const int begin = std::clamp(0, left, right), end = std::clamp(input_.shape[2], begin, right);
    const Staging staging(job_);
    const Bytes flip = splat_byte(staging.flip), padding = splat_byte(staging.zero_point);
    const ptrdiff_t stride = input_.strides[2], pitch = pitch_, first = first_;
    stage_padding(to, (begin - left) * pitch, padding);
    to += (begin - left) * pitch;

    const int rows_used =
        std::min(job_.kernel_height + batch_.paired - band * kStepDepth, kStepDepth);
    const uint8_t* rows[kStepDepth];
    ptrdiff_t masks[kStepDepth];  // zero where an offset must not apply
    unroll<kStepDepth>([&](auto i) {
      const int ky = band * kStepDepth + std::min<int>(i, rows_used - 1);
      const int row = y * job_.stride_y - job_.pad_top + ky * job_.dilation_y;
      const bool inside = begin < end && within(row, 0, input_.shape[1] - 1);
      rows[i] = inside ? input_.at(n, row, begin) : reinterpret_cast<uint8_t*>(&batch_.padding);
      masks[i] = inside ? -1 : 0;
    });
    const auto interleave_rows = [&](auto used) {
      const bool one_run = stride == count_;
      const int runs = one_run ? 1 : end - begin;
      const ptrdiff_t length = one_run ? stride * (end - begin) : count_;
      for (int run = 0; run < runs; ++run) {
        const auto stage = [&](ptrdiff_t done, auto load) {
          const auto row = [&](int i) {
            return i < used ? load(rows[i] + ((first + run * stride + done) & masks[i])) ^ flip
                            : flip;
          };
          interleave(to + run * pitch + done * kStepDepth, row(0), row(1), row(2), row(3));
        };
        ptrdiff_t done = 0;
        for (; done + kBytes <= length; done += kBytes) stage(done, load_vector<Bytes>);
        if (done < length)
          stage(done, [&](const uint8_t* from) { return load_first(from, length - done); });
      }
    };
    if (job_.depth_multiplier != 1) {
      for (int column = 0; column < end - begin; ++column) {
        for (int c = 0; c < count_; ++c) {
          const ptrdiff_t offset = column * stride + (first + c) / job_.depth_multiplier;
          uint8_t* lane = to + column * pitch + c * kStepDepth;
          unroll<kStepDepth>([&](auto i) { lane[i] = rows[i][offset & masks[i]] ^ staging.flip; });
        }
      }
    } else if (rows_used < 4) {
      interleave_rows(std::integral_constant<int, 3>{});
    } else {
      interleave_rows(std::integral_constant<int, 4>{});
    }
    stage_padding(to + (end - begin) * pitch, (right - end) * pitch, padding);
  }

  void run_batch() {
    // The last tile is filled with repeats of the last window.
    const int rows = 1 + batch_.paired;
    for (int i = rows * batch_.windows; i % kTileOutputs != 0; ++i) {
      batch_.starts[i >> batch_.paired] = batch_.starts[batch_.windows - 1];
      batch_.outputs[i] = batch_.outputs[i - rows];
    }
    const bool asymmetric = job_.weight_zero_point != 0;
    const auto kernel =
        batch_.paired ? (asymmetric ? depthwise_batch<3, 2, true> : depthwise_batch<3, 2, false>)
        : asymmetric  ? depthwise_batch<0, 1, true>
        : batch_.steps == 3 ? depthwise_batch<3, 1, false>
                            : depthwise_batch<0, 1, false>;
    kernel(job_, batch_, weights_, count_ * pixels_per_window_);
    batch_.windows = 0;
  }

  const Depthwise& job_;
  DepthwiseBatch& batch_;
  const Operand input_, output_;
  WeightBlock weights_;
  const int first_, count_;
  const int pitch_;  // the staged bytes of one column
  const int bands_;  // of four kernel rows
  int pixels_per_window_ = 1;
};

inline bool depthwise(const Depthwise& job, const Context& context) {
  if (job.input.element == Element::kInt16) return depthwise_int16(job, context);
  if (!is_8bit(job.output.element) || job.rounding != Rounding::kDouble ||
      steps_of(job) > kDepthwiseSteps) {
    return false;
  }
  const int channels = job.output.shape[3];
  const int slice = channels <= kSliceChannels ? channels : 64;
  const int64_t columns = columns_for(job, std::min(kTileOutputs, job.output.shape[2]));
  if (columns * slice * round_up(job.kernel_height, kStepDepth) > kStageBytes / 2) return false;
  for (int first = 0, count; first < channels; first += count) {
    count = std::min(slice, channels - first);
    DepthwiseSlice(job, context, first, count).run();
  }
  return true;
}
