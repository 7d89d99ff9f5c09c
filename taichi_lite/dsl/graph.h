// A list of launches whose arguments have names. It is compiled, run and saved as one.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "taichi_lite/dsl/kernel.h"
#include "taichi_lite/runtime/graph_outline.h"

namespace taichi_lite::dsl {

// A call that throws changes nothing.
class Graph {
 public:
  explicit Graph(std::string name) : outline_{std::move(name)} {}

  // Adds a launch, with the name of one of the graph's arguments for each parameter. An argument
  // gets its type from its first use, and a use as another type throws. Results are dropped.
  void dispatch(const DynamicKernel& kernel, const std::vector<std::string>& arguments = {},
                detail::Where where = detail::Where::current());
  // Makes `name` stand for an array that each run allocates, in place of an argument. Its extents
  // follow from those of the array `like`, and its contents start unspecified.
  void add_temporary(const std::string& name, const std::string& like, TemporaryLength length = {},
                     detail::Where where = detail::Where::current());
  // Makes a run refuse these arrays unless they have one length and share no memory.
  void require_matching(const std::vector<std::string>& arrays);
  // Adds all the launches that the other graph has now.
  void append(const Graph& other, detail::Where where = detail::Where::current());

  [[nodiscard]] const GraphOutline& outline() const { return outline_; }
  // Each once, in the order of their numbers in the outline.
  [[nodiscard]] const std::vector<DynamicKernel>& kernels() const { return kernels_; }

 private:
  void check(const DynamicKernel& kernel, const std::vector<std::string>& arguments,
             detail::Where where) const;
  void check_temporary(const std::string& name, const std::string& like, TemporaryLength length,
                       detail::Where where) const;
  void add(const DynamicKernel& kernel, const std::vector<std::string>& arguments);
  // A name that is new becomes an argument.
  int number_of(const std::string& name);
  [[nodiscard]] const std::string& name_of(int number) const;
  [[nodiscard]] std::vector<std::string> names_of(const std::vector<int>& numbers) const;

  GraphOutline outline_;
  std::vector<DynamicKernel> kernels_;
  std::vector<std::string> temporaries_;      // their names
  std::map<std::string, std::string> types_;  // by name, as an error words them
};

}  // namespace taichi_lite::dsl
