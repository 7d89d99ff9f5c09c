#include "taichi_lite/ops/sorting/cpu_sort.h"

#include "taichi_lite/ops/sorting/bucket_sort.h"
#include "taichi_lite/ops/sorting/insertion.h"

namespace taichi_lite::ops::sorting {
namespace {

// A bucket and its spare copy fit in the second-level cache, and so does a line of every bucket.
constexpr std::int64_t bucket_length = 1 << 14;
constexpr std::int64_t most_buckets = 2048;
constexpr std::int64_t samples_per_bucket = 16;
constexpr std::int64_t shortest_block = 1 << 15;
constexpr std::int64_t most_blocks = 128;
constexpr std::int64_t keys_per_bin = 16;
// The hardware's prefetcher follows neither thousands of buckets, nor keys amid look-ups in a
// table.
constexpr int cache_line = 64;
constexpr int streaming_bytes = 2048;
constexpr dsl::LoopHints one_lane{.lanes = 1};

// The exponent of an f64 takes up more of the top bits than that of any other type.
std::int64_t most_bins(DType key) { return key == DType::f64 ? 1 << 17 : 1 << 14; }

class CpuSort {
 public:
  CpuSort(dsl::Builder& builder, const PairTypes& types)
      : builder_(builder),
        pairs_(builder, "", types),
        spare_(builder, "spare_", types),
        table_(array_parameter(builder, "table", DType::u16)),
        places_(array_parameter(builder, "places", DType::i64)),
        length_(pairs_.length()),
        blocks_(dsl::clamp(length_ / shortest_block, 1, most_blocks)),
        buckets_(dsl::clamp(length_ / bucket_length, 1, most_buckets)),
        lowest_(builder.variable(constant(builder, word_for(types.key), 0))),
        highest_(lowest_),
        shift_(builder.variable(0)) {}

  void trace() {
    const auto is_unsorted = !try_insertion();
    const auto is_split = is_unsorted & (buckets_ > 1);
    const Index blocks = dsl::select(is_split, blocks_, 0);
    builder_.if_(is_split, [&] { plan_buckets(); });
    builder_.parallel_for(blocks, [&](const Index& block) { count(block); }, one_lane);
    builder_.if_(is_split, [&] { place_blocks(); });
    builder_.parallel_for(blocks, [&](const Index& block) { distribute(block); }, one_lane);
    const auto finish = [&](const Index& bucket) {
      const auto bound = [&](const Index& number, const Index& otherwise) {
        return builder_.if_(
            is_split, [&] { return Index(start_of(number)); }, [&] { return otherwise; });
      };
      const Index begin = bound(bucket, index(builder_, 0));
      const Index end = bound(bucket + 1, length_);
      sort_bucket(builder_, pairs_, spare_, begin, end, is_split);
    };
    builder_.parallel_for(dsl::select(is_unsorted, buckets_, 0), finish, one_lane);
  }

 private:
  [[nodiscard]] Index block_start(const Index& block) const {
    return dsl::min(block * divided_up(length_, blocks_), length_);
  }
  // `places_` has a row for each block, and then one for the buckets' starts.
  [[nodiscard]] dsl::Element<dsl::Dynamic> place(const Index& block, const Index& bucket) const {
    return places_[(block * buckets_) + bucket];
  }
  [[nodiscard]] dsl::Element<dsl::Dynamic> start_of(const Index& bucket) const {
    return place(blocks_, bucket);
  }

  [[nodiscard]] Index bin_of(const Number& rank) const {
    return dsl::cast<std::int64_t>((dsl::min(dsl::max(rank, lowest_), highest_) - lowest_) >>
                                   shift_);
  }
  [[nodiscard]] Index bucket_of(const Number& rank) const {
    return dsl::cast<std::int64_t>(Number(table_[bin_of(rank)]));
  }

  // It costs little unless it succeeds, since a block that gives up does so soon after the first
  // keys that are far from their places, and the later blocks then do not start.
  dsl::Value<bool> try_insertion() {
    auto failures = builder_.variable(0);
    const auto tidy = [&](const Index& block, const auto& how) {
      builder_.if_(failures == 0, [&] {
        const dsl::Value<int> failed =
            how(builder_, pairs_, block_start(block), block_start(block + 1));
        builder_.if_(failed, [&] { failures |= 1; });
      });
    };
    builder_.parallel_for(blocks_, [&](const Index& block) { tidy(block, tidy_range); }, one_lane);
    builder_.serial_for(dsl::range(1, blocks_),
                        [&](const Index& block) { tidy(block, tidy_seam); });
    return failures == 0;
  }

  // The sample goes to the start of the spare keys.
  void take_sample(const Index& samples) {
    const Index spacing = length_ / samples;
    builder_.serial_for(samples, [&](const Index& i) {
      // Equal steps would see only one phase of keys that repeat.
      const auto hash = (dsl::cast<std::uint64_t>(i) * std::uint64_t{0x9E3779B97F4A7C15}) >> 32;
      const Index position = (i * spacing) + (dsl::cast<std::int64_t>(hash) % spacing);
      write_word(spare_.keys(), i, read_word(pairs_.keys(), position));
    });
  }

  // The bins span the sample without its two extreme values, which are often sentinels far from all
  // the other keys. Whatever lies outside goes to the first bin or the last.
  void choose_bins(const Index& samples) {
    auto least = builder_.variable(spare_.rank_at(index(builder_, 0)));
    auto greatest = least;
    builder_.serial_for(samples, [&](const Index& i) {
      least = dsl::min(least, spare_.rank_at(i));
      greatest = dsl::max(greatest, spare_.rank_at(i));
    });
    auto low = greatest;
    auto high = least;
    builder_.serial_for(samples, [&](const Index& i) {
      const Number rank = spare_.rank_at(i);
      const auto is_inner = (rank > least) & (rank < greatest);
      low = dsl::select(is_inner, dsl::min(low, rank - 1), low);
      high = dsl::select(is_inner, dsl::max(high, rank + 1), high);
    });
    lowest_ = dsl::min(low, high);
    highest_ = dsl::max(low, high);
    const auto bin_bits = bit_length(Number(length_of(table_))) - 1;
    shift_ = dsl::max(bit_length(highest_ - lowest_) - bin_bits, 0);
  }

  void plan_buckets() {
    const Index samples = buckets_ * samples_per_bucket;
    take_sample(samples);
    choose_bins(samples);
    const Index bins = bin_of(highest_) + 1;
    const auto set = [&](const Index& bin, const Index& value) {
      table_[bin] = dsl::cast<std::uint16_t>(value);
    };
    builder_.serial_for(bins, [&](const Index& bin) { set(bin, index(builder_, 0)); });
    builder_.serial_for(samples, [&](const Index& i) {
      set(bin_of(spare_.rank_at(i)), bucket_of(spare_.rank_at(i)) + 1);
    });
    auto before = builder_.variable(index(builder_, 0));
    builder_.serial_for(bins, [&](const Index& bin) {
      const Index own = dsl::cast<std::int64_t>(Number(table_[bin]));
      // Going by its middle gives a heavy bin a bucket to itself.
      set(bin, dsl::min((before + (own >> 1)) / samples_per_bucket, buckets_ - 1));
      before = before + own;
    });
  }

  template <typename Body>
  void for_block(const Index& block, const Body& body) {
    builder_.serial_for(dsl::range(block_start(block), block_start(block + 1)), body);
  }

  void count(const Index& block) {
    const auto counts = local_array(builder_, most_buckets);
    builder_.serial_for(buckets_, [&](const Index& bucket) { counts[bucket] = 0; });
    for_block(block, [&](const Index& i) {
      prefetch(pairs_.keys(), i, streaming_bytes);
      const Index bucket = bucket_of(pairs_.rank_at(i));
      counts[bucket] = counts[bucket] + 1;
    });
    builder_.serial_for(buckets_,
                        [&](const Index& bucket) { place(block, bucket) = counts[bucket]; });
  }

  // Turns each count into the number of the bucket's keys in earlier blocks.
  void place_blocks() {
    builder_.serial_for(buckets_, [&](const Index& bucket) { start_of(bucket) = 0; });
    builder_.serial_for(blocks_, [&](const Index& block) {
      builder_.serial_for(buckets_, [&](const Index& bucket) {
        const Number before = start_of(bucket);
        start_of(bucket) = before + place(block, bucket);
        place(block, bucket) = before;
      });
    });
    auto start = builder_.variable(index(builder_, 0));
    builder_.serial_for(buckets_, [&](const Index& bucket) {
      const Index total = start_of(bucket);
      start_of(bucket) = start;
      start = start + total;
    });
    start_of(buckets_) = start;
  }

  void distribute(const Index& block) {
    const auto next = local_array(builder_, most_buckets);
    builder_.serial_for(buckets_, [&](const Index& bucket) {
      next[bucket] = start_of(bucket) + place(block, bucket);
    });
    for_block(block, [&](const Index& i) {
      const Pairs::Pair pair = pairs_.read(i);
      const Index bucket = bucket_of(pairs_.rank(pair));
      const Index target = next[bucket];
      next[bucket] = target + 1;
      spare_.write(target, pair);
      spare_.prefetch(target, cache_line);
    });
  }

  dsl::Builder& builder_;
  Pairs pairs_;
  Pairs spare_;
  Array1D table_;  // the bucket of each bin
  Array1D places_;
  Index length_;
  Index blocks_;
  Index buckets_;
  // A bin holds the ranks that agree above `shift_`, counting from `lowest_`.
  dsl::Variable<dsl::Dynamic> lowest_;
  dsl::Variable<dsl::Dynamic> highest_;
  dsl::Variable<int> shift_;
};

}  // namespace

void dispatch_cpu_sort(dsl::Graph& graph, const PairTypes& types,
                       const std::vector<std::string>& pairs,
                       const std::vector<std::string>& spare) {
  const std::string& keys = pairs.front();
  const std::string table = "the table of buckets for " + keys;
  const std::string places = "the places in buckets for " + keys;
  graph.add_temporary(table, keys, {.divisor = keys_per_bin, .most = most_bins(types.key)});
  // There are at most `most_blocks + 1` rows, with an entry for each bucket.
  graph.add_temporary(places, keys,
                      {.divisor = bucket_length / (most_blocks + 1),
                       .most = (most_blocks + 1) * most_buckets,
                       .extra = 1});
  std::vector<std::string> arguments = pairs;
  arguments.insert(arguments.end(), spare.begin(), spare.end());
  arguments.insert(arguments.end(), {table, places});
  const auto trace = [&](dsl::Builder& builder) { CpuSort(builder, types).trace(); };
  graph.dispatch({"sort", trace, kernel_options}, arguments);
}

}  // namespace taichi_lite::ops::sorting
