// The matrix product at the heart of Conv: a panel of weight blocks times a batch of staged
// windows, one tile of pixels at a time, with the tile's sums in registers.

constexpr int kPanelBlocks = std::size(kTileRows);
constexpr int kBatchPixels = 240;
constexpr int kWholeTiles = 24;  // a multiple of each of kTileRows

struct Batch {
  int pixels;
  const uint8_t* windows[kBatchPixels + kListSlack];
  uint8_t* outputs[kBatchPixels + kListSlack];
  const uint8_t* partials[kBatchPixels + kListSlack];
  int32_t pixel_terms[kBatchPixels];  // what the weights' zero point adds to each of a pixel's sums
  Ints sums[kBatchPixels * kPanelBlocks * kBlockRegisters];  // for panels that are not direct
};

struct Panel {
  Panel(const Conv& job, ptrdiff_t steps)
      : output(job, job.output_zero_point),
        block_bytes(WeightBlock::bytes(steps)),
        run_steps(steps),
        asymmetric(job.weight_zero_point != 0) {}

  ByteOutput output;
  ptrdiff_t block_bytes;
  // A window is staged as runs of `run_steps` steps, with `run_gap` bytes between them.
  ptrdiff_t run_steps, run_gap = 0;
  bool asymmetric;  // whether pixel_terms count

  WeightBlock weights{};
  const Channels* channels = nullptr;
  ptrdiff_t channel = 0;  // the first one
  int blocks = 0, last_count = 0;
  Scaling scaling{};  // kAny leaves the sums in the batch

  WeightBlock block(int index) const { return {weights.data + index * block_bytes}; }
  int count(int index) const { return index + 1 < blocks ? kBlockChannels : last_count; }
};

// `runs` and `run_bytes` leave out what pads a window to whole steps.
__attribute__((flatten)) inline void find_pixel_terms(Batch& batch, const Panel& panel, int runs,
                                                      int run_bytes, int32_t weight_zero_point) {
  const ptrdiff_t run_pitch = panel.run_steps * kStepDepth + panel.run_gap;
  for (int first = 0; first < batch.pixels; first += kLanes) {
    const Ints totals = totals_of([&](int i) {
      const uint8_t* window = batch.windows[std::min(first + i, batch.pixels - 1)];
      Ints sums = add_staged(Ints{}, window, run_bytes);
      for (int run = 1; run < runs; ++run)
        sums = add_staged(sums, window + run * run_pitch, run_bytes);
      return sums;
    });
    store_vector(batch.pixel_terms + first, multiply(totals, splat(-weight_zero_point)));
  }
}

// Only the first kUsed registers of each pixel hold channels.
template <int kPixels, int kBlocks, int kUsed = kBlocks* kBlockRegisters>
__attribute__((flatten, noinline)) int multiply_tiles(const Panel& panel, Batch& batch, int pixel) {
  constexpr int kWidth = kBlocks * kBlockRegisters;
  for (; pixel + kPixels <= batch.pixels; pixel += kPixels) {
    Ints sums[kPixels * kWidth];
    unroll<kPixels * kWidth>([&](auto i) {
      sums[i] = panel.channels[i % kWidth / kBlockRegisters].start[i % kBlockRegisters];
    });
    const ptrdiff_t block_bytes = panel.block_bytes;
    const uint8_t* step = panel.weights.step(0);
    ptrdiff_t offset = 0, run_end = panel.run_steps * kStepDepth;
    for (;;) {
      Weights weights[kUsed];
      unroll<kUsed>([&](auto j) {
        weights[j] =
            load_weights(step + j / kBlockRegisters * block_bytes + j % kBlockRegisters * kBytes);
      });
      unroll<kPixels>([&](auto row) {
        const auto inputs = broadcast_inputs(batch.windows[pixel + row] + offset);
        Ints* into = sums + row * kWidth;
        unroll<kUsed>([&](auto j) { into[j] = dot(into[j], inputs, weights[j]); });
      });
      step += kStepBytes;
      offset += kStepDepth;
      if (__builtin_expect(offset != run_end, true)) continue;
      if (step == panel.block(1).data) break;
      offset += panel.run_gap;
      run_end = offset + panel.run_steps * kStepDepth;
    }

    if (panel.asymmetric) {
      const int32_t* terms = batch.pixel_terms + pixel;
      unroll<kPixels * kWidth>([&](auto i) { sums[i] = add(sums[i], splat(terms[i / kWidth])); });
    }
    if (panel.scaling == Scaling::kRectified) {
      write_tile<Scaling::kRectified, kPixels, kBlocks, kUsed>(sums, panel.channels, panel.output,
                                                               batch.outputs + pixel, panel.channel,
                                                               panel.last_count);
    } else if (panel.scaling == Scaling::kFraction) {
      write_tile<Scaling::kFraction, kPixels, kBlocks, kUsed>(sums, panel.channels, panel.output,
                                                              batch.outputs + pixel, panel.channel,
                                                              panel.last_count);
    } else {
      Ints* kept = batch.sums + pixel * kWidth;
      unroll<kPixels * kWidth>([&](auto i) { kept[i] = sums[i]; });
    }
  }
  return pixel;
}

template <int kBlocks = kPanelBlocks>
void multiply_panel(const Panel& panel, Batch& batch) {
  if constexpr (kBlocks > 1) {
    if (panel.blocks < kBlocks) return multiply_panel<kBlocks - 1>(panel, batch);
  }
  constexpr int kRows = kTileRows[kBlocks - 1];
  int pixel = 0;
  if constexpr (kBlocks == 1 && kHalfBlock < kBlockRegisters) {
    if (panel.last_count <= kHalfBlock * kLanes)
      pixel = multiply_tiles<kRows, 1, kHalfBlock>(panel, batch, pixel);
  }
  if (batch.pixels - pixel >= kRows) pixel = multiply_tiles<kRows, kBlocks>(panel, batch, pixel);
  if (batch.pixels - pixel >= 2) pixel = multiply_tiles<2, kBlocks>(panel, batch, pixel);
  if (batch.pixels > pixel) multiply_tiles<1, kBlocks>(panel, batch, pixel);
}

// The sums that a panel left in the batch for one block and pixel.
inline Ints* kept_sums(Batch& batch, const Panel& panel, int block, int pixel) {
  return batch.sums + (pixel * panel.blocks + block) * kBlockRegisters;
}

inline void add_partial_sums(Batch& batch, const Panel& panel, int block) {
  const ptrdiff_t offset = 4 * (panel.channel + block * kBlockChannels),
                  bytes = 4 * panel.count(block);
  for (int pixel = 0; pixel < batch.pixels; ++pixel) {
    Ints* sums = kept_sums(batch, panel, block, pixel);
    for (int i = 0; i < bytes; i += kBytes, ++sums) {
      *sums = add(*sums, Ints(load_first(batch.partials[pixel] + offset + i, bytes - i)));
    }
  }
}

// Stores `scale(sums, i)` for the i-th register of one block of each pixel.
template <class F>
void scale_kept_sums(Batch& batch, const Panel& panel, int block, F scale) {
  const ByteOutput output = panel.output;
  int pixel = 0;
  const auto tiles = [&](auto pixels) {
    for (; pixel + pixels <= batch.pixels; pixel += pixels) {
      Ints sums[pixels * kBlockRegisters];
      unroll<pixels * kBlockRegisters>([&](auto i) {
        constexpr int kRegister = i % kBlockRegisters;
        sums[i] = scale(kept_sums(batch, panel, block, pixel + i / kBlockRegisters)[kRegister],
                        kRegister);
      });
      store_tile<Scaling::kAny, pixels, 1>(sums, output, batch.outputs + pixel,
                                           panel.channel + block * kBlockChannels,
                                           panel.count(block));
    }
  };
  tiles(std::integral_constant<int, kParts>{});
  if constexpr (kParts > 1) tiles(std::integral_constant<int, 1>{});
}

// Ends a panel of 8-bit input whose sums were left in the batch.
__attribute__((flatten)) inline void finish_panel(const Conv& job, const Panel& panel,
                                                  Batch& batch) {
  const Element element = job.output.element;
  for (int b = 0; b < panel.blocks; ++b) {
    if (present(job.partial)) add_partial_sums(batch, panel, b);
    if (is_8bit(element) && job.rounding == Rounding::kFloat64) {
      double factors[kBlockChannels];
      load_factors(factors, panel.block(b));
      scale_kept_sums(batch, panel, b, [&](Ints sums, int i) {
        return rescale_float64(sums, factors + i * kLanes);
      });
    } else if (is_8bit(element) && job.rounding == Rounding::kDouble) {
      const Channels& channels = panel.channels[b];
      scale_kept_sums(batch, panel, b,
                      [&](Ints sums, int i) { return rescale(sums, channels.scale[i]); });
    } else {
      const int count = panel.count(b);
      for (int pixel = 0; pixel < batch.pixels; ++pixel) {
        const Ints* sums = kept_sums(batch, panel, b, pixel);
        uint8_t* to =
            batch.outputs[pixel] + (panel.channel + b * kBlockChannels) * size_of(element);
        if (element == Element::kInt32) {
          for (int i = 0; i < 4 * count; i += kBytes)
            store_first(to + i, Bytes(*sums++), 4 * count - i);
          continue;
        }
        int64_t totals[kBlockChannels];
        for (int i = 0; i < kBlockChannels; ++i) totals[i] = sums[i / kLanes][i % kLanes];
        write_channels(job, panel.block(b), totals, count, to);
      }
    }
  }
}

// An int16 is multiplied as two bytes. The batch holds the windows' low bytes, then their high
// bytes, then a window of ones, which gives the sums of the weights.
__attribute__((flatten)) inline void finish_int16_panel(const Conv& job, const Panel& panel,
                                                        Batch& batch) {
  const int pixels = batch.pixels / 2;
  for (int b = 0; b < panel.blocks; ++b) {
    const BlockFinisher finish(job, panel.block(b));
    const ptrdiff_t channel = panel.channel + b * kBlockChannels;
    const int count = panel.count(b);
    const auto sums = [&](int row) { return kept_sums(batch, panel, b, row); };
    for (int pixel = 0; pixel < pixels; ++pixel) {
      int32_t low[kBlockChannels], high[kBlockChannels];
      unroll<kBlockRegisters>([&](auto i) {
        const Ints weight_sum = sums(2 * pixels)[i];
        store_vector(low + i * kLanes, add(sums(pixel)[i], weight_sum * (128 - kInputOffset)));
        store_vector(high + i * kLanes,
                     subtract(sums(pixels + pixel)[i], weight_sum * kInputOffset));
      });
      int64_t totals[kBlockChannels];
      for (int i = 0; i < kBlockChannels; ++i) totals[i] = int64_t{high[i]} * 256 + low[i];
      for (int i = 0; present(job.partial) && i < count; ++i) {
        const uint8_t* earlier =
            batch.partials[pixel] + (channel + i) * size_of(job.partial.element);
        totals[i] = wrapping_add(totals[i], load_integer(earlier, job.partial.element));
      }
      finish(totals, count, batch.outputs[pixel] + channel * size_of(job.output.element));
    }
  }
}
