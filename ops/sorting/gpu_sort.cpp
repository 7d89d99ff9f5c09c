#include "taichi_lite/ops/sorting/gpu_sort.h"

#include "taichi_lite/ops/sorting/blocks.h"

namespace taichi_lite::ops::sorting {
namespace {

using Int = BlockThread::Int;
using Names = std::vector<std::string>;

constexpr int digit_bits = 8;
constexpr int digits = 1 << digit_bits;
static_assert(digits == block_size, "each thread looks after one digit");
constexpr int spans_per_thread = 4;
constexpr std::int64_t most_spans = std::int64_t{spans_per_thread} * block_size;
constexpr int fewest_rows = 8;

// The entries of the array in which the launches of one sort tell each other where it stands. A
// graph gives every pass the same arguments, so the passes count themselves.
constexpr int least_rank = 0;
constexpr int needed_passes = 1;
constexpr int counted_passes = 2;
constexpr int progress_entries = 3;

// A tile takes at most 32 KiB of shared memory.
int rows_for(const PairTypes& types) {
  const int bytes =
      byte_size(word_for(types.key)) + (types.value ? byte_size(word_for(*types.value)) : 0);
  return bytes <= 8 ? 2 * fewest_rows : fewest_rows;
}

void trace_survey(dsl::Builder& builder, DType key) {
  const Pairs pairs(builder, "", {key, std::nullopt});
  const Array1D progress = array_parameter(builder, "progress", DType::i64);
  const DType word = word_for(key);
  auto least = builder.variable(constant(builder, word, bit_mask(word)));
  auto greatest = builder.variable(constant(builder, word, 0));
  auto descents = builder.variable(0);
  builder.parallel_for(pairs.length(), [&](const Index& i) {
    const Number rank = pairs.rank_at(i);
    dsl::atomic_min(least, rank);
    dsl::atomic_max(greatest, rank);
    descents |= dsl::cast<int>(rank < pairs.rank_at(dsl::max(i - 1, 0)));
  });
  const Int passes = (bit_length(greatest - least) + (digit_bits - 1)) / digit_bits;
  progress[least_rank] = dsl::cast<std::int64_t>(least);
  progress[needed_passes] = dsl::select(descents != 0, passes, 0);
  progress[counted_passes] = 0;
}

class Pass {
 public:
  Pass(dsl::Builder& builder, const PairTypes& types)
      : builder_(builder),
        types_(types),
        rows_(rows_for(types)),
        from_(builder, "", types),
        to_(builder, "target_", types),
        counts_(array_parameter(builder, "counts", DType::i64)),
        progress_(array_parameter(builder, "progress", DType::i64)),
        spans_(builder, from_.length(), rows_, most_spans) {}

  void trace() {
    for_blocks(builder_, spans_.count(), [&](const BlockThread& thread) { count(thread); });
    for_blocks(builder_, index(builder_, digits),
               [&](const BlockThread& thread) { scan_counts(thread); });
    for_blocks(builder_, spans_.count(), [&](const BlockThread& thread) {
      const Index pass = progress_[counted_passes] - 1;
      builder_.if_(pass < progress_[needed_passes], [&] { move(thread, pass); });
    });
  }

 private:
  // The shared memory of a block that moves pairs.
  struct Tile {
    Array1D keys;
    std::optional<Array1D> values;
    dsl::Buffer<std::int32_t, 2> places;  // for each warp and digit
    dsl::Buffer<std::int64_t> shifts;     // for each digit, from a place in the tile to the target
  };

  // `counts_` has the total of each digit, and then a row of spans for each.
  [[nodiscard]] dsl::Element<dsl::Dynamic> count_of(const Index& digit, const Index& span) const {
    return counts_[digits + (digit * spans_.count()) + span];
  }

  [[nodiscard]] Int digit_of(const Number& key, const Index& pass) const {
    const Number least = dsl::cast(Number(progress_[least_rank]), key.dtype());
    const Number rank = rank_of(builder_, key, types_.key) - least;
    return dsl::cast<std::int32_t>(rank >> (dsl::cast<std::int32_t>(pass) * digit_bits)) &
           (digits - 1);
  }

  // With no branch, all the loads are under way together.
  [[nodiscard]] std::vector<Pairs::Pair> load(const BlockThread& thread, const Index& start,
                                              const Int& length) const {
    std::vector<Pairs::Pair> rows;
    rows.reserve(static_cast<std::size_t>(rows_));
    for (int row = 0; row < rows_; ++row) {
      rows.push_back(from_.read(start + dsl::min(thread.place_in_tile(row, rows_), length - 1)));
    }
    return rows;
  }

  void count(const BlockThread& thread) {
    const auto counts = thread.shared_array<std::int32_t>({digits});
    const Index pass = progress_[counted_passes];
    builder_.if_(pass < progress_[needed_passes], [&] {
      spans_.for_tiles(thread.block, [&](const Index& start, const Int& length) {
        for (int row = 0; const Pairs::Pair& pair : load(thread, start, length)) {
          const Int digit = digit_of(pair.key, pass);
          builder_.if_(thread.place_in_tile(row++, rows_) < length, [&] { counts[digit] += 1; });
        }
      });
    });
    thread.sync_block();
    count_of(thread.number, thread.block) = counts[thread.number];
  }

  // A block turns the counts of one digit into the numbers of its keys in earlier spans.
  void scan_counts(const BlockThread& thread) {
    const Index last = spans_.count() - 1;
    const auto span = [&](int k) -> Index { return (thread.number * spans_per_thread) + k; };
    std::vector<Index> sums = {index(builder_, 0)};
    for (int k = 0; k < spans_per_thread; ++k) {
      const Index count = count_of(thread.block, dsl::min(span(k), last));
      sums.push_back(sums.back() + dsl::select(span(k) <= last, count, 0));
    }
    const auto [before, total] = thread.sum_threads(sums.back());
    for (int k = 0; k < spans_per_thread; ++k) {
      const Number sum = before + sums[static_cast<std::size_t>(k)];
      builder_.if_(span(k) <= last, [&] { count_of(thread.block, span(k)) = sum; });
    }
    const Number of_digit = total;
    builder_.if_(thread.number == 0, [&] {
      counts_[thread.block] = of_digit;
      builder_.if_(thread.block == 0,
                   [&] { progress_[counted_passes] = progress_[counted_passes] + 1; });
    });
  }

  // How many of the warp's keys so far have this digit. Votes on its bits take less time than the
  // hardware's `match` does where the digits differ.
  Int take_turn(const BlockThread& thread, const Tile& tile, const Int& digit) {
    auto peers = builder_.variable(~std::uint32_t{0});
    for (int bit = 0; bit < digit_bits; ++bit) {
      const auto is_set = (digit & (1 << bit)) != 0;
      const auto votes = thread.ballot(is_set);
      peers = peers & dsl::select(is_set, votes, ~votes);
    }
    const auto lower_lanes = (builder_.constant(std::uint32_t{1}) << thread.lane()) - 1U;
    const Int turn = tile.places(thread.warp, digit) +
                     dsl::cast<std::int32_t>(dsl::popcount(peers & lower_lanes));
    thread.sync_warp();
    builder_.if_((peers >> thread.lane()) == 1U,
                 [&] { tile.places(thread.warp, digit) = turn + 1; });
    thread.sync_warp();
    return turn;
  }

  // Turns the warps' counts of this thread's digit into places in the tile, and gives their total.
  static Int place_digit(const BlockThread& thread, const Tile& tile, const Index& target) {
    std::vector<Int> sums = {thread.number * 0};
    for (int warp = 0; warp < warps; ++warp) {
      sums.push_back(sums.back() + tile.places(warp, thread.number));
    }
    const Int start = thread.sum_threads(sums.back()).before;
    for (int warp = 0; warp < warps; ++warp) {
      tile.places(warp, thread.number) = start + sums[static_cast<std::size_t>(warp)];
    }
    tile.shifts[thread.number] = target - start;
    return sums.back();
  }

  void write_tile(const BlockThread& thread, const Tile& tile, const Int& length,
                  const Index& pass) {
    for (int row = 0; row < rows_; ++row) {
      const Int place = thread.number + (row * block_size);
      const Pairs::Pair pair{tile.keys[place], tile.values
                                                   ? std::optional<Number>((*tile.values)[place])
                                                   : std::nullopt};
      const Index target = tile.shifts[digit_of(pair.key, pass)] + place;
      builder_.if_(place < length, [&] { to_.write(target, pair); });
    }
  }

  void move(const BlockThread& thread, const Index& pass) {
    const auto words = [&](DType dtype) {
      return thread.shared_array(word_for(dtype), std::int64_t{rows_} * block_size);
    };
    const Tile tile{words(types_.key),
                    types_.value ? std::optional(words(*types_.value)) : std::nullopt,
                    thread.shared_array<std::int32_t, 2>({warps, digits}),
                    thread.shared_array<std::int64_t>({digits})};
    // Where the next key with this thread's digit goes.
    auto target = builder_.variable<std::int64_t>(
        thread.sum_threads(counts_[thread.number]).before + count_of(thread.number, thread.block));
    spans_.for_tiles(thread.block, [&](const Index& start, const Int& length) {
      const std::vector<Pairs::Pair> rows = load(thread, start, length);
      // What lies past the end takes the last digit, and so stays past the end.
      const auto digit = [&](int row) -> Int {
        return dsl::select(thread.place_in_tile(row, rows_) < length,
                           digit_of(rows[static_cast<std::size_t>(row)].key, pass), digits - 1);
      };
      std::vector<Int> turns;
      turns.reserve(rows.size());
      for (int row = 0; row < rows_; ++row) turns.push_back(take_turn(thread, tile, digit(row)));
      thread.sync_block();
      target = target + place_digit(thread, tile, target);
      thread.sync_block();
      for (int row = 0; const Pairs::Pair& pair : rows) {
        const Int place =
            tile.places(thread.warp, digit(row)) + turns[static_cast<std::size_t>(row)];
        tile.keys[place] = pair.key;
        if (tile.values && pair.value) (*tile.values)[place] = *pair.value;
        ++row;
      }
      thread.sync_block();
      write_tile(thread, tile, length, pass);
      for (int warp = 0; warp < warps; ++warp) tile.places(warp, thread.number) = 0;
      thread.sync_block();
    });
  }

  dsl::Builder& builder_;
  PairTypes types_;
  int rows_;
  Pairs from_;
  Pairs to_;
  Array1D counts_;
  Array1D progress_;
  Spans spans_;
};

// An odd number of passes leaves the result in the spare arrays.
void trace_return(dsl::Builder& builder, const PairTypes& types) {
  const Pairs pairs(builder, "", types);
  const Pairs spare(builder, "spare_", types);
  const Array1D progress = array_parameter(builder, "progress", DType::i64);
  builder.parallel_for(pairs.length(), [&](const Index& i) {
    builder.if_((progress[needed_passes] & 1) != 0, [&] { pairs.write(i, spare.read(i)); });
  });
}

Names joined(Names first, const Names& second, const Names& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

}  // namespace

void dispatch_gpu_sort(dsl::Graph& graph, const PairTypes& types, const Names& pairs,
                       const Names& spare) {
  const std::string& keys = pairs.front();
  const std::string counts = "the counts of digits for " + keys;
  const std::string progress = "the progress of sorting " + keys;
  graph.add_temporary(
      counts, keys,
      {.divisor = fewest_rows, .most = most_spans * digits, .extra = std::int64_t{2} * digits});
  graph.add_temporary(progress, keys, {.divisor = 0, .extra = progress_entries});
  const dsl::DynamicKernel survey(
      "survey_keys", [&](dsl::Builder& builder) { trace_survey(builder, types.key); },
      kernel_options);
  const dsl::DynamicKernel pass(
      "sort_by_digit", [&](dsl::Builder& builder) { Pass(builder, types).trace(); },
      kernel_options);
  const dsl::DynamicKernel finish(
      "return_pairs", [&](dsl::Builder& builder) { trace_return(builder, types); }, kernel_options);
  graph.dispatch(survey, {keys, progress});
  for (int number = 0; number < byte_size(types.key); ++number) {
    graph.dispatch(pass, number % 2 == 0 ? joined(pairs, spare, {counts, progress})
                                         : joined(spare, pairs, {counts, progress}));
  }
  graph.dispatch(finish, joined(pairs, spare, {progress}));
}

}  // namespace taichi_lite::ops::sorting
