#include "simt.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "taichi_lite/frontend/simt.h"

namespace taichi_lite::python {
namespace {

using namespace frontend;
using pybind11::handle;
using std::string_view;

// `names` lists the enumeration in order.
template <typename Enumeration>
Enumeration named(string_view name, std::initializer_list<string_view> names) {
  const auto* const found = std::ranges::find(names, name);
  expect(found != names.end(), "an operation is called by a name that the frontend knows");
  return static_cast<Enumeration>(found - names.begin());
}

Members members_of(Session& s, handle mask) { return mask.is_none() ? Members{} : s.read(mask); }

template <auto function>
Handle of_nothing(Session& s) {
  return s.wrap(function(s.tracer()));
}

template <auto function>
Handle of_value(Session& s, handle value) {
  return s.wrap(function(s.tracer(), s.read(value)));
}

template <auto function>
Handle among_members(Session& s, handle mask, handle value) {
  return s.wrap(function(s.tracer(), members_of(s, mask), s.read(value)));
}

}  // namespace

void bind_simt(pybind11::class_<Session>& session) {
  session.def("global_thread_index", of_nothing<global_thread_index>)
      .def_static("set_default_block_size", set_default_block_size)
      .def("thread_index", of_nothing<thread_index>)
      .def("lane_in_warp", of_nothing<lane_in_warp>)
      .def("active_mask", of_nothing<active_mask>)
      .def("elect", of_nothing<elect>)
      .def("broadcast_first", of_value<broadcast_first>)
      .def("all_equal", of_value<all_equal>)
      .def("ballot", among_members<ballot>)
      .def("match_any", among_members<match_any>)
      .def("match_all", among_members<match_all>)
      .def("sync_block", [](Session& s, bool is_checked) { sync_block(s.tracer(), is_checked); })
      .def("sync_warp", [](Session& s, handle mask) { sync_warp(s.tracer(), members_of(s, mask)); })
      .def("fence_grid", [](Session& s) { fence_grid(s.tracer()); })
      .def("vote_in_block",
           [](Session& s, string_view vote, handle predicate) {
             return s.wrap(vote_in_block(
                 s.tracer(), named<BlockVote>(vote, {"all", "any", "count"}), s.read(predicate)));
           })
      .def("vote_in_warp",
           [](Session& s, string_view vote, handle mask, handle predicate) {
             return s.wrap(vote_in_warp(s.tracer(),
                                        named<WarpVote>(vote, {"all", "any", "unanimous"}),
                                        members_of(s, mask), s.read(predicate)));
           })
      .def("shuffle",
           [](Session& s, string_view kind, handle mask, handle value, handle amount) {
             return s.wrap(shuffle(s.tracer(),
                                   named<Shuffle>(kind, {"index", "up", "down", "butterfly"}),
                                   members_of(s, mask), s.read(value), s.read(amount)));
           })
      .def("combine_in_warp", [](Session& s, string_view op, string_view extent, handle value) {
        const auto reduction =
            named<Reduction>(op, {"add", "mul", "min", "max", "and", "or", "xor"});
        return s.wrap(combine_in_warp(s.tracer(), reduction,
                                      named<Extent>(extent, {"whole", "inclusive", "exclusive"}),
                                      s.read(value)));
      });
}

}  // namespace taichi_lite::python
