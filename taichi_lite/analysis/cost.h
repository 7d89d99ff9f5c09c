// Estimates what a parallel loop's body costs at a given SIMD width.
#pragma once

#include <cstddef>
#include <map>

#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/target.h"

namespace taichi_lite::analysis {

struct Cost {
  double total = 0;                 // simple instructions for one pass over all the lanes
  double lane_wise = 0;             // the part of that spent on one lane at a time
  double wide = 0;                  // the part spent on 64-bit vectors
  double doubles = 0;               // the part of that spent on f64
  bool has_open_loop = false;       // one whose trip count is unknown
  bool has_divergent_loop = false;  // one that lanes leave at different times
  bool has_chained_reads = false;   // a loop finds each address by a read, as in a tree
};

// The cost of every op once, with an inner loop counted as a long stretch of code.
int code_size(const ir::Region& body);

// Whether lanes that each write so many neighbouring scalars can do so with vector stores.
bool is_written_in_pieces(DType type, std::size_t scalars);

// Of a read or a write of so many scalars, where the lanes' runs are not side by side.
double cost_for_each_lane(const ir::Node& access, std::size_t scalars, Variation offsets);

// How many trips a serial loop makes for each that the average lane needs.
double idle_factor(const ir::Node& loop, const ir::NodeMap<Variation>& variation);

// For the serial loops that a later pass speeds up, the share of their cost that will be left.
using LoopScales = std::map<ir::Value, double>;

// For one trip of a serial loop.
Cost estimate_trip(const ir::Kernel& kernel, const ir::Node& loop,
                   const ir::NodeMap<Variation>& variation, int lanes, const Target& target,
                   const LoopScales& scales);

Cost estimate_cost(const ir::Kernel& kernel, const ir::Region& body,
                   const ir::NodeMap<Variation>& variation, int lanes, const Target& target,
                   const LoopScales& scales = {});

}  // namespace taichi_lite::analysis
